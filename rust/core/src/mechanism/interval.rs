//! Confidence intervals for the mean of bounded values.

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
}
