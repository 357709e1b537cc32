//! Tail probabilities as logarithms, so that they never underflow.

mod saddlepoint;

use std::f64::consts::{SQRT_2, TAU};

pub use saddlepoint::{Residuals, saddlepoint_log_p};
use statrs::function::erf::{erfc, erfc_inv};
use statrs::function::gamma::ln_gamma;

use crate::tile::Runtime;

/// The point that a standard normal exceeds with probability `tail`.
pub fn normal_quantile(tail: f64) -> f64 {
    SQRT_2 * erfc_inv(2.0 * tail)
}

fn normal_log_tail(z: f64) -> f64 {
    if z < 30.0 {
        (erfc(z / SQRT_2) / 2.0).ln()
    } else {
        -z * z / 2.0 - (z * TAU.sqrt()).ln() - 1.0 / (z * z)
    }
}

/// Replaces each t statistic with the logarithm of its two-sided p-value.
pub fn student_log_p(runtime: &Runtime, degrees_of_freedom: f64, statistics: &mut [f64]) {
    let half = degrees_of_freedom / 2.0;
    // The difference of two large log-gammas loses its digits.
    let log_ratio = if half > 1e4 {
        0.125 / half - 0.5 * half.ln()
    } else {
        ln_gamma(half) - ln_gamma(half + 0.5)
    };
    let log_beta = log_ratio + ln_gamma(0.5);
    runtime.map(statistics.len() * 512, statistics.chunks_mut(1024), |statistics| {
        for t in statistics.iter_mut().filter(|t| !t.is_nan()) {
            let odds = *t * *t / degrees_of_freedom;
            let front = -half * odds.ln_1p() - 0.5 * odds.recip().ln_1p() - log_beta;
            let x = 1.0 / (1.0 + odds);
            *t = if x < (half + 1.0) / (half + 2.5) {
                front + (beta_fraction(half, 0.5, x) / half).ln()
            } else {
                (-2.0 * front.exp() * beta_fraction(0.5, half, odds * x)).ln_1p()
            };
        }
    });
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
