//! Intervals that hold however the queries were chosen. `docs/guarantees.md` has the proofs.

use std::f64::consts::PI;

use statrs::function::gamma::ln_gamma;

/// The share of beta that covers sampling; the rest covers the noise.
pub const SAMPLING_SHARE: f64 = 0.9;

/// The count of ones among the bits of one kind that have been released.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub ones: u64,
    pub bits: u64,
}

impl Tally {
    /// Adds bits, and returns their cost in nats under the Krichevsky-Trofimov predictor.
    ///
    /// Contract: never less than the exact cost.
    pub fn charge(&mut self, ones: u64, bits: u64) -> f64 {
        if bits == 0 {
            return 0.0;
        }
        let before = self.nats();
        *self = Self { ones: self.ones + ones, bits: self.bits + bits };
        self.nats() - before + 1e-14 * ln_gamma(self.bits as f64 + 1.0) + 1e-12
    }

    fn nats(self) -> f64 {
        let (ones, bits) = (self.ones as f64, self.bits as f64);
        PI.ln() + ln_gamma(bits + 1.0) - ln_gamma(ones + 0.5) - ln_gamma(bits - ones + 0.5)
    }
}

/// `ln(1 / chance)` for each of `tails` events in `round`, if all rounds together may use `share`.
pub fn union_level(tails: f64, round: u64, share: f64) -> f64 {
    (tails * round as f64 * (round as f64 + 1.0) / share).ln()
}

/// Widens `cell`, which holds the mean of a sample from `range`, to hold the population's mean.
///
/// Contract: each end fails with probability at most `exp(-n rate)` for a sample of `n`.
pub fn chernoff((low, high): (f64, f64), (least, most): (f64, f64), rate: f64) -> (f64, f64) {
    let span = most - least;
    if span <= 0.0 {
        return (least, most);
    }
    (
        least + span * least_mean((low - least) / span, rate),
        most - span * least_mean((most - high) / span, rate),
    )
}

/// The least `q` with `kl(p, q) <= rate`. Newton's method on `ln q` is convex here, so it
/// approaches from below and any stopping point is safe.
fn least_mean(p: f64, rate: f64) -> f64 {
    if p >= 1.0 {
        return (-rate).exp();
    }
    if !(p > 0.0 && rate.is_finite()) {
        return 0.0;
    }
    let entropy = -p * p.ln() - (1.0 - p) * (-p).ln_1p();
    let mut log_q = (-(rate + entropy) / p).max((p - (rate / 2.0).sqrt()).max(0.0).ln());
    for _ in 0..64 {
        let q = log_q.exp();
        let excess = -entropy - p * log_q - (1.0 - p) * (-q).ln_1p() - rate;
        let step = excess * (1.0 - q) / (p - q);
        if step.is_nan() || step < 1e-10 {
            break;
        }
        log_q += step;
    }
    log_q.exp()
}

/// How far the population's mean may lie from the sample's, on the side where values reach at
/// most `reach` from the guess, when their mean square about it is at most `ratio * planned`.
///
/// Contract: fails with probability at most `exp(-n rate)`, if `planned` was fixed beforehand.
pub fn variance_margin(reach: f64, planned: f64, ratio: f64, rate: f64) -> f64 {
    reach * rate + (rate * planned / 2.0).sqrt() * (1.0 + ratio)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lower_end_solves_the_divergence() {
        for p in [1e-4, 0.02, 0.5, 0.93, 1.0 - 1e-9] {
            for rate in [1e-7, 1e-4, 0.01] {
                let q = least_mean(p, rate);
                let divergence = p * (p / q).ln() + (1.0 - p) * ((1.0 - p) / (1.0 - q)).ln();
                assert!(q < p && (divergence / rate - 1.0).abs() < 1e-3, "{p} {rate} {q}");
            }
        }
    }

    #[test]
    fn charges_are_a_probability_over_histories() {
        let chance = |history: u32| {
            let mut tally = Tally::default();
            (-(0..10).map(|at| tally.charge((history >> at & 1).into(), 1)).sum::<f64>()).exp()
        };
        let total: f64 = (0..1024).map(chance).sum();
        assert!(total <= 1.0 && total > 1.0 - 1e-9);
    }
}
