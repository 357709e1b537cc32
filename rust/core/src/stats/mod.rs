//! Regression, linkage, and tail probabilities as logarithms, so that they never underflow.

pub mod clump;
mod hardy_weinberg;
mod kinship;
mod least_squares;
pub mod linkage;
mod logistic;
mod saddlepoint;

use std::f64::consts::{SQRT_2, TAU};

pub use hardy_weinberg::hardy_weinberg_log_p;
pub use kinship::{KINSHIP_VARIANTS, families};
pub use least_squares::{Equations, Gram, Partialled, partial_out};
pub use logistic::{NullFit, logistic_fits};
pub use saddlepoint::{Residuals, saddlepoint_log_p};
use statrs::function::erf::{erfc, erfc_inv};
use statrs::function::gamma::ln_gamma;

use crate::tile::Runtime;
use crate::{Result, ensure};

/// The point that a standard normal exceeds with probability `tail`.
pub fn normal_quantile(tail: f64) -> f64 {
    SQRT_2 * erfc_inv(2.0 * tail)
}

/// The point that a standard normal exceeds with probability `exp(-level)`.
pub(crate) fn level_quantile(level: f64) -> f64 {
    // Past 700 nats the tail underflows, and the quantile is all but its bound.
    normal_quantile((-level).exp()).min((2.0 * level).sqrt())
}

fn normal_log_tail(z: f64) -> f64 {
    if z < 30.0 {
        (erfc(z / SQRT_2) / 2.0).ln()
    } else {
        -z * z / 2.0 - (z * TAU.sqrt()).ln() - 1.0 / (z * z)
    }
}

/// Replaces each F statistic with the logarithm of its p-value.
///
/// Each kind of degrees of freedom has an entry for every statistic, or one for all.
pub fn fisher_log_p(
    runtime: &Runtime,
    (numerator, denominator): (&[f64], &[f64]),
    statistics: &mut [f64],
) -> Result<()> {
    ensure!(
        [numerator, denominator].iter().all(|given| [1, statistics.len()].contains(&given.len())),
        "each statistic needs its degrees of freedom"
    );
    runtime.map(
        statistics.len() * 512,
        statistics.chunks_mut(1024).enumerate(),
        |(chunk, part)| {
            let (mut shape, mut log_beta) = ([f64::NAN; 2], f64::NAN);
            for (at, f) in (chunk * 1024..).zip(part).filter(|entry| !entry.1.is_nan()) {
                let [a, b] =
                    [denominator, numerator].map(|given| given[at.min(given.len() - 1)] / 2.0);
                if shape != [a, b] {
                    (shape, log_beta) = ([a, b], log_beta_function(a, b));
                }
                let odds = *f * b / a;
                let front = -a * odds.ln_1p() - b * odds.recip().ln_1p() - log_beta;
                let x = 1.0 / (1.0 + odds);
                *f = if x < (a + 1.0) / (a + b + 2.0) {
                    front + (beta_fraction(a, b, x) / a).ln()
                } else {
                    (-front.exp() * beta_fraction(b, a, odds * x) / b).ln_1p()
                };
            }
        },
    );
    Ok(())
}

fn log_beta_function(a: f64, b: f64) -> f64 {
    // The difference of two large log-gammas loses its digits.
    let log_ratio = if a > 4e4 * b * b {
        -b * a.ln() - b * (b - 1.0) / (2.0 * a)
    } else {
        ln_gamma(a) - ln_gamma(a + b)
    };
    log_ratio + ln_gamma(b)
}

/// The continued fraction of the incomplete beta function, by Lentz's method.
fn beta_fraction(a: f64, b: f64, x: f64) -> f64 {
    let (mut c, mut d) = (1.0, 1.0 / (1.0 - (a + b) * x / (a + 1.0)));
    let mut value = d;
    for m in (1..1000).map(f64::from) {
        let even = m * (b - m) * x / ((a + 2.0 * m - 1.0) * (a + 2.0 * m));
        let odd = -(a + m) * (a + b + m) * x / ((a + 2.0 * m) * (a + 2.0 * m + 1.0));
        for term in [even, odd] {
            (c, d) = (1.0 + term / c, 1.0 / (1.0 + term * d));
            value *= c * d;
        }
        if (c * d - 1.0).abs() < 1e-14 {
            break;
        }
    }
    value
}
