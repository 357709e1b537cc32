//! Tests by betting: a claim is confirmed if bets on it, unit by unit, grow enough.
//!
//! If the claim is false, the wealth is a nonnegative supermartingale, and Ville's inequality
//! bounds the chance that it ever grows so much.

/// The largest share of the wealth that one unit may lose. Any share below 1 keeps the level, and
/// this one lets a single bad unit cost at most 2.3 nats.
pub const STAKE: f64 = 0.9;
/// Bets aim this many nats past the goal, so that few runs end just short of it. It affects the
/// power alone, which `tests/simulations.py` measures.
const OVERSHOOT: f64 = 0.1;
/// The hedge needs a logarithm and a root, so it is priced again only when the shortfall has moved by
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

/// A wealth that starts at 1, and must grow to `exp(level)`.
///
/// Contract: if every gain has mean at most zero, given the earlier gains and the bets, it gets
/// there with probability at most `exp(-level)`.
pub struct Wealth {
    /// In nats, with the overshoot.
    shortfall: f64,
    priced_at: f64,
    boldness: f64,
}

impl Wealth {
    pub fn needing(level: f64) -> Self {
        Self { shortfall: level + OVERSHOOT, priced_at: f64::INFINITY, boldness: 0.0 }
    }

    /// The bet on a gain that may lie `risk` below zero, given the variance of all that are to come.
    pub fn bet(&mut self, variance_left: f64, risk: f64) -> f64 {
        if (self.shortfall - self.priced_at).abs() > REPRICE * self.shortfall {
            (self.priced_at, self.boldness) = (self.shortfall, hedge(self.shortfall));
        }
        let bet = (self.boldness / variance_left.sqrt()).min(STAKE / risk);
        if bet.is_finite() { bet } else { 0.0 }
    }

    /// Grows by some nats, and tells whether that reaches the goal.
    pub fn grow(&mut self, nats: f64) -> bool {
        self.shortfall -= nats;
        self.shortfall <= OVERSHOOT
    }
}

/// Whether bets on each turn in order ever grow a wealth of 1 to `exp(level)`.
pub fn wins(turns: &[Turn], level: f64) -> bool {
    let mut variance_left: f64 = turns.iter().map(|turn| turn.variance).sum();
    let mut wealth = Wealth::needing(level);
    turns.iter().any(|&Turn { gain, risk, variance }| {
        let bet = wealth.bet(variance_left.max(variance), risk);
        variance_left -= variance;
        wealth.grow((bet * gain).ln_1p())
    })
}

/// The bet, for each standard deviation still to come, with which normal gains would reach the
/// goal exactly when a z-test rejects. A fixed bet needs about 0.6 standard errors more.
///
/// That bet is the normal hazard at the quantile of `exp(-shortfall)`. This form is within 3% of it
/// from half a nat on.
fn hedge(shortfall: f64) -> f64 {
    (2.0 * shortfall - (1.7 * shortfall).ln_1p()).sqrt()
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
            assert!((0.15..=1.0).contains(&share), "{level} {share}");
        }
    }
}
