//! Tests by betting: a claim is confirmed if bets on it, unit by unit, grow enough.
//!
//! If the claim is false, the wealth is a nonnegative supermartingale, and Ville's inequality
//! bounds the chance that it ever grows so much.

use std::f64::consts::TAU;

use crate::stats::normal_quantile;

/// The largest share of the wealth that one unit may lose. Any share below 1 keeps the level, and
/// this one lets a single bad unit cost at most 2.3 nats.
const STAKE: f64 = 0.9;
/// Bets aim this many nats past the goal, so that few runs end just short of it. It affects the
/// power alone, which `tests/simulations.py` measures.
const OVERSHOOT: f64 = 0.1;
/// The hedge needs a normal quantile, so it is priced again only when the shortfall has moved by
/// this share. The bet goes as the root of the shortfall, and so is never 1% off.
const REPRICE: f64 = 0.02;

/// One unit's turn in a game.
#[derive(Clone, Copy, Debug, Default)]
pub struct Turn {
    pub gain: f64,
    /// How far below zero the gain could have been.
    pub risk: f64,
    /// A forecast of the gain's variance. It affects the power alone.
    pub variance: f64,
}

/// Whether a wealth of 1 ever grows to `exp(level)`.
///
/// Contract: if every gain has mean at most zero, given the earlier gains, the risks and the
/// forecasts, this is true with probability at most `exp(-level)`.
pub fn wins(turns: &[Turn], level: f64) -> bool {
    let mut variance_left: f64 = turns.iter().map(|turn| turn.variance).sum();
    let mut shortfall = level + OVERSHOOT;
    let (mut priced_at, mut boldness) = (f64::INFINITY, 0.0);
    for &Turn { gain, risk, variance } in turns {
        if (shortfall - priced_at).abs() > REPRICE * shortfall {
            (priced_at, boldness) = (shortfall, hedge(shortfall));
        }
        let bet = (boldness / variance_left.max(variance).sqrt()).min(STAKE / risk);
        if bet.is_finite() {
            shortfall -= (bet * gain).ln_1p();
        }
        if shortfall <= OVERSHOOT {
            return true;
        }
        variance_left -= variance;
    }
    false
}

/// The bet, for each standard deviation still to come, with which normal gains would reach the
/// goal exactly when a z-test rejects. A fixed bet needs about 0.6 standard errors more.
fn hedge(shortfall: f64) -> f64 {
    // Towards 700 nats the tail underflows, and by 500 the hedge has reached its limit.
    if shortfall > 500.0 {
        return (2.0 * shortfall).sqrt();
    }
    let z = normal_quantile((-shortfall).exp());
    (shortfall - z * z / 2.0).exp() / TAU.sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every sequence of 16 fair coins, so the level is checked exactly.
    #[test]
    fn fair_coins_win_no_more_often_than_the_level() {
        for level in [1.0, 3.0, 6.0] {
            let won = (0..1_u32 << 16).filter(|coins| {
                let gains = (0..16).map(|at| f64::from(coins >> at & 1) * 2.0 - 1.0);
                let turns: Vec<_> =
                    gains.map(|gain| Turn { gain, risk: 1.0, variance: 1.0 }).collect();
                wins(&turns, level)
            });
            let share = won.count() as f64 / 65536.0 * f64::exp(level);
            assert!((0.3..=1.0).contains(&share), "{level} {share}");
        }
    }
}
