//! Tests by betting: a claim is confirmed if bets on it, row by row, grow enough.

use std::f64::consts::TAU;

use crate::tails::normal_quantile;
use crate::tile::Runtime;
use crate::{Result, ensure};

/// The largest share of the wealth that one unit may lose.
const STAKE: f64 = 0.9;
/// Bets aim this many nats past the goal, so that few runs end just short of it.
const OVERSHOOT: f64 = 0.1;

/// For each claim, one entry a unit in the order of play.
pub struct Games<'a> {
    pub gains: &'a [f64],
    /// How far below zero each gain could have been.
    pub risks: &'a [f64],
    /// A forecast of each gain's variance. It affects the power alone.
    pub variances: &'a [f64],
    /// One entry a claim: the logarithm of the growth that confirms it.
    pub levels: &'a [f64],
}

/// Contract: a claim whose every gain has mean at most zero, given the earlier gains, the risks
/// and the forecasts, wins with probability at most `exp(-level)` (Ville's inequality).
pub fn play(runtime: &Runtime, games: &Games) -> Result<Vec<bool>> {
    let &Games { gains, risks, variances, levels } = games;
    let units = gains.len().checked_div(levels.len()).unwrap_or(0);
    ensure!(
        units * levels.len() == gains.len()
            && risks.len() == gains.len()
            && variances.len() == gains.len(),
        "the gains, risks and variances disagree in size"
    );
    Ok(runtime.map(gains.len() * 64, levels.iter().enumerate(), |(claim, &level)| {
        let own = claim * units..(claim + 1) * units;
        wins(&gains[own.clone()], &risks[own.clone()], &variances[own], level)
    }))
}

fn wins(gains: &[f64], risks: &[f64], variances: &[f64], level: f64) -> bool {
    let mut variance_left: f64 = variances.iter().sum();
    let mut shortfall = level + OVERSHOOT;
    let (mut priced_at, mut boldness) = (f64::INFINITY, 0.0);
    for ((&gain, &risk), &variance) in gains.iter().zip(risks).zip(variances) {
        if (shortfall - priced_at).abs() > 0.02 * shortfall {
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
                let gains: Vec<f64> =
                    (0..16).map(|at| f64::from(coins >> at & 1) * 2.0 - 1.0).collect();
                wins(&gains, &[1.0; 16], &[1.0; 16], level)
            });
            let share = won.count() as f64 / 65536.0 * f64::exp(level);
            assert!((0.3..=1.0).contains(&share), "{level} {share}");
        }
    }
}
