//! The differential privacy of a whole run of Thresholdout, by Renyi divergence.

use crate::{Result, ensure};

/// The epsilon of a run in which every test and every noisy answer has the epsilon `each`.
pub fn total_epsilon(each: f64, overfits: u64, delta: f64) -> f64 {
    // The moment is finite for Renyi orders below `1 + largest`. Each of them gives a true bound,
    // so a grid will do. This one is logistic, to be fine near both ends.
    let largest = (-each).exp().ln_1p() / each;
    let bound = |point: i32| {
        let excess = largest / (1.0 + (f64::from(point) * 0.007).exp());
        let order = 1.0 + excess;
        let a = (excess * each).exp() / (1.0 + (-each).exp());
        let c = (-excess * each).exp() / (1.0 + each.exp());
        let divergence = overfits as f64 * ((c / (1.0 - a)).ln() + (a + c).ln()) / excess;
        divergence - (delta.ln() + order.ln()) / excess + (-1.0 / order).ln_1p()
    };
    (-2000..=2000).map(bound).fold(f64::INFINITY, f64::min)
}

/// The most that each test may use, if the run is to meet `epsilon`.
///
/// Contract: errs on the low side, which a general root finder would not promise.
pub fn each_epsilon(epsilon: f64, overfits: u64, delta: f64) -> Result<f64> {
    // Below this range the noise swamps any holdout, and above it there is no privacy to speak of.
    let (mut low, mut high) = (1e-8, 8.0);
    let meets = |each| total_epsilon(each, overfits, delta) <= epsilon;
    ensure!(meets(low), "epsilon={epsilon} is too small for {overfits} overfits");
    for _ in 0..40 {
        let middle = f64::sqrt(low * high);
        if meets(middle) { low = middle } else { high = middle }
    }
    Ok(low)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_reference_values() {
        for (overfits, epsilon) in [(10, 0.3116), (100, 0.8539), (1000, 2.7669)] {
            assert!((total_epsilon(0.01, overfits, 1e-6) - epsilon).abs() < 6e-5);
            assert!((each_epsilon(epsilon, overfits, 1e-6).unwrap() / 0.01 - 1.0).abs() < 1e-3);
        }
    }
}
