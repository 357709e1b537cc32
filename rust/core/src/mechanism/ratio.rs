//! The one test behind every interval on a model: bets on a ratio of two means.
//!
//! For a mark `m`, a unit's gain `top - m bottom` has mean at most 0 if the ratio is at most `m`. So
//! bets on it test that mark, and the interval is the marks that neither side rejects.

use super::betting::{STAKE, Wealth};
use super::disclosures::doublings_to;
use super::lanes::fold_lanes;
use crate::{Result, ensure};

/// The first units are a pilot, on which no bet is made. They fix the grid of marks, the bounds and
/// the first forecast. A fortieth of the units costs the interval 1.3% of its width.
const PILOT_SHARE: usize = 40;
/// With fewer units than the first, a standard deviation is a quarter off one time in twenty. More
/// than the second add nothing that matters.
const PILOT_UNITS: (usize, usize) = (30, 1000);
/// A followed bound starts as far out as lets a bet be this many times the best fixed one. The
/// hedge needs that room, and normal errors on 5,000 rows then seldom pass the bound.
const HEADROOM: f64 = 1.5;
/// On few units it starts at least this many standard deviations out.
const LEAST_DEVIATIONS: f64 = 7.0;
/// The chance that the code gives to a bound that needs no doubling.
const UNDOUBLED: f64 = 0.9;
/// The share of the level that disposes of the far marks, and how many fixed bets are tried.
const FAR_SHARE: f64 = 0.05;
const FAR_BETS: i32 = 16;
/// Marks in a foreseen half-width. The grid then adds 1.5% to it.
const MARKS: f64 = 32.0;
/// A search stops after this many marks, with a wider end than it might have found.
const MOST_MARKS: usize = 400;
/// A bet stands for this share of the units that are left, and for at most this many. A product of
/// so many factors cannot underflow, and pricing the bets costs less than settling them.
const STAGE_SHARE: usize = 32;
const STAGE_UNITS: usize = 256;

/// Independent units, in the order of play. The ratio is the mean of `top` over that of `bottom`.
#[derive(Clone, Copy)]
pub struct Ratio<'a> {
    pub top: &'a [f64],
    /// Never negative.
    pub bottom: &'a [f64],
    /// Any unit's top lies between these multiples of its bottom. They may be infinite.
    pub limits: (f64, f64),
    /// The most that a bottom can be, if that is known beforehand.
    pub greatest_bottom: Option<f64>,
    /// A followed bound starts at least this far from the pilot's ratio.
    pub least_reach: f64,
    /// And it starts beyond this least and greatest gain, as of the training units.
    pub foreseen: (f64, f64),
}

impl Ratio<'_> {
    pub fn check(&self) -> Result<()> {
        ensure!(self.top.len() == self.bottom.len(), "the parts of a ratio disagree in size");
        ensure!(self.limits.0 <= self.limits.1, "the limits of a ratio must have the lower first");
        ensure!(
            self.top.iter().all(|top| top.is_finite())
                && self.bottom.iter().all(|bottom| (0.0..f64::INFINITY).contains(bottom)),
            "a ratio needs finite units, with no negative bottom"
        );
        Ok(())
    }

    /// The width of the range of any gain, if that is known beforehand.
    fn known_span(&self) -> Option<f64> {
        Some((self.limits.1 - self.limits.0) * self.greatest_bottom?)
            .filter(|span| span.is_finite())
    }

    /// Contract: each end fails with probability at most `exp(-level)`. If a bound is followed, the
    /// interval is for the population with its units capped there.
    pub fn interval(&self, level: f64) -> (f64, f64) {
        Game::new(self, 0, level).map_or(self.limits, |game| game.interval())
    }
}

/// How many of the first units, at least, have no bet on them if a bound is followed.
pub fn pilot_units(units: usize) -> usize {
    (units / PILOT_SHARE).clamp(PILOT_UNITS.0, PILOT_UNITS.1).min(units / 8)
}

/// What the first units show.
pub struct Pilot {
    pub units: usize,
    pub ratio: f64,
    /// Of the gains at that ratio.
    pub deviation: f64,
    pub mean_bottom: f64,
}

impl Pilot {
    /// Takes at least `least` units, and more until they show a ratio, and a scale if none is known.
    fn of(units: &Ratio, least: usize) -> Option<Self> {
        let Ratio { top, bottom, limits, .. } = *units;
        let planned = pilot_units(top.len());
        // Where no bound is followed, the pilot has less to do.
        let planned = if units.known_span().is_some() { planned / 3 } else { planned }.max(2);
        let first = bottom.iter().position(|&bottom| bottom > 0.0)?;
        let has_scale = (limits.1 - limits.0).is_finite() || units.least_reach > 0.0;
        let differs = |&at: &usize| top[at] * bottom[first] != top[first] * bottom[at];
        let shown = if has_scale { Some(first) } else { (0..top.len()).find(differs) };
        let units = shown.map_or(top.len(), |at| at + 1).max(planned).max(least).min(top.len());
        let (top, bottom) = (&top[..units], &bottom[..units]);
        let ratio = top.iter().sum::<f64>() / bottom.iter().sum::<f64>();
        let squares = top.iter().zip(bottom).map(|(top, bottom)| (top - ratio * bottom).powi(2));
        Some(Self {
            units,
            ratio,
            deviation: (squares.sum::<f64>() / units as f64).sqrt(),
            mean_bottom: bottom.iter().sum::<f64>() / units as f64,
        })
    }
}

/// Sums over units, from which those of the gains at any mark follow.
#[derive(Clone, Copy, Default)]
struct Moments {
    gains: f64,
    bottoms: f64,
    squared_gains: f64,
    products: f64,
    squared_bottoms: f64,
}

impl Moments {
    fn add(&mut self, gains: &[f64], bottoms: &[f64]) {
        for (gain, bottom) in gains.iter().zip(bottoms) {
            self.gains += gain;
            self.bottoms += bottom;
            self.squared_gains += gain * gain;
            self.products += gain * bottom;
            self.squared_bottoms += bottom * bottom;
        }
    }

    fn sum(&self, mark: Mark) -> f64 {
        mark.side * self.gains - mark.offset * self.bottoms
    }

    fn squares(&self, Mark { side, offset }: Mark) -> f64 {
        let shift = offset * (offset * self.squared_bottoms - 2.0 * side * self.products);
        (self.squared_gains + shift).max(0.0)
    }
}

/// A value of the ratio, as one side's test sees it.
#[derive(Clone, Copy)]
struct Mark {
    /// 1 for the claim that the ratio is above the mark, and -1 for below.
    side: f64,
    /// How far past the pilot's ratio the claim goes. The greater, the bolder.
    offset: f64,
}

/// Units that share one bet.
struct Stage {
    start: usize,
    end: usize,
    /// Of the units that were bet on before.
    before: Moments,
}

/// How far below zero a gain can be.
#[derive(Clone, Copy)]
struct Risk {
    bound: f64,
    /// The price of having let the sample choose that.
    nats: f64,
}

/// The tests of all marks, on one order of play.
pub struct Game<'a> {
    pub pilot: Pilot,
    units: Ratio<'a>,
    /// Of each unit, at the pilot's ratio.
    gains: Vec<f64>,
    level: f64,
    stages: Vec<Stage>,
    in_pilot: Moments,
    played: Moments,
}

impl<'a> Game<'a> {
    /// None if no unit has a bottom, so that nothing can be learnt.
    pub fn new(units: &Ratio<'a>, least_pilot: usize, level: f64) -> Option<Self> {
        let pilot = Pilot::of(units, least_pilot)?;
        let Ratio { top, bottom, .. } = *units;
        let gains: Vec<f64> =
            top.iter().zip(bottom).map(|(top, bottom)| top - pilot.ratio * bottom).collect();
        let (mut in_pilot, mut played) = (Moments::default(), Moments::default());
        in_pilot.add(&gains[..pilot.units], &bottom[..pilot.units]);
        let (mut stages, mut start) = (Vec::new(), pilot.units);
        while start < gains.len() {
            // Early stages are short too, while the forecast of the variance is still rough.
            let length = (gains.len() - start).min(start * 8) / STAGE_SHARE;
            let end = start + length.clamp(1, STAGE_UNITS);
            stages.push(Stage { start, end, before: played });
            played.add(&gains[start..end], &bottom[start..end]);
            start = end;
        }
        Some(Self { pilot, units: *units, gains, level, stages, in_pilot, played })
    }

    pub fn interval(&self) -> (f64, f64) {
        (self.end(1.0), self.end(-1.0))
    }

    /// The lower end for a `side` of 1, and the upper for -1.
    ///
    /// Hedged wealth is not monotone in the mark. So marks lie on a grid that the pilot has fixed,
    /// and the end is the last one such that every mark beyond it is rejected.
    pub fn end(&self, side: f64) -> f64 {
        let start = Mark { side, offset: 0.0 };
        let scale = self.first_bound(start).max(self.known_bound(start).unwrap_or(0.0));
        if self.stages.is_empty() || scale == 0.0 {
            // If all units have one ratio, then capped at what they show, so has the population.
            let is_constant = self.first_bound(start) == 0.0;
            return self.at(side, if is_constant { 0.0 } else { -self.room(side) });
        }
        // Bernstein's half-width, by the pilot.
        let rate = self.level / self.gains.len() as f64;
        let half_width = self.pilot.deviation * (2.0 * rate).sqrt() + scale * rate / 3.0;
        let step = half_width / self.pilot.mean_bottom / MARKS;
        let mut offset = self.far_offset(side, step, scale);
        if offset.is_finite() {
            let marks = (0..MOST_MARKS).map(|at| ((offset / step).ceil() + at as f64) * step);
            let rejected = marks.take_while(|&offset| self.rejects(Mark { side, offset }));
            offset = rejected.last().unwrap_or(offset);
        }
        self.at(side, offset)
    }

    fn at(&self, side: f64, offset: f64) -> f64 {
        (self.pilot.ratio + side * offset).clamp(self.units.limits.0, self.units.limits.1)
    }

    /// The distance from the pilot's ratio back to the limit that one side's end starts from.
    fn room(&self, side: f64) -> f64 {
        let (low, high) = self.units.limits;
        side * (self.pilot.ratio - if side > 0.0 { low } else { high })
    }

    /// The greatest loss of the first `count` units, or zero.
    fn worst(&self, Mark { side, offset }: Mark, count: usize) -> f64 {
        let (gains, bottoms) = (&self.gains[..count], &self.units.bottom[..count]);
        let lanes = fold_lanes(gains, bottoms, 0.0, |worst, gain, bottom| {
            let loss = offset * bottom - side * gain;
            if loss > worst { loss } else { worst }
        });
        lanes.into_iter().fold(0.0, f64::max)
    }

    /// Where the bound on a loss starts, by the pilot and the training units.
    fn first_bound(&self, mark: Mark) -> f64 {
        let Ratio { limits, least_reach, foreseen, .. } = self.units;
        if let Some(span) = self.units.known_span() {
            return span;
        }
        let free = STAKE * (self.gains.len() as f64 / (2.0 * self.level)).sqrt() / HEADROOM;
        let foreseen = if mark.side > 0.0 { -foreseen.0 } else { foreseen.1 };
        let reach = Some(limits.1 - limits.0).filter(|span| span.is_finite());
        let typical_bottom = self.in_pilot.squared_bottoms / self.in_pilot.bottoms;
        (free.max(LEAST_DEVIATIONS) * self.pilot.deviation)
            .max(HEADROOM * self.worst(mark, self.pilot.units).max(foreseen))
            .max(reach.unwrap_or(least_reach) * typical_bottom)
    }

    /// The bound on a loss that the limits give, if they give one.
    fn known_bound(&self, mark: Mark) -> Option<f64> {
        let room = (self.room(mark.side) + mark.offset).max(0.0);
        Some(room * self.units.greatest_bottom?).filter(|bound| bound.is_finite())
    }

    /// The known bound on a loss; or one that doubles until no unit passes it.
    fn risk(&self, mark: Mark) -> Risk {
        if let Some(bound) = self.known_bound(mark) {
            return Risk { bound, nats: 0.0 };
        }
        let first = self.first_bound(mark);
        let doublings = doublings_to(self.worst(mark, self.gains.len()) / first);
        let chance = match doublings {
            0.0 => UNDOUBLED,
            _ => (1.0 - UNDOUBLED) / (doublings * (doublings + 1.0)),
        };
        Risk { bound: first * doublings.exp2(), nats: -chance.ln() }
    }

    /// An offset at and beyond which fixed bets reject every mark, or else that of the limit.
    fn far_offset(&self, side: f64, step: f64, scale: f64) -> f64 {
        let estimate = side * self.played.gains / self.played.bottoms;
        let rejects =
            |distance: f64| self.rejects_far(Mark { side, offset: estimate - distance }, scale);
        // Any mark that is rejected will do, so the search may start where the whole sample suggests.
        let error =
            self.played.squares(Mark { side, offset: estimate }).sqrt() / self.played.bottoms;
        let first = error.max(MARKS * step);
        let mut distances = (0..64).map(|doublings| first * f64::from(doublings).exp2());
        let Some(mut far) = distances.find(|&distance| rejects(distance)) else {
            return -self.room(side);
        };
        let mut near = far / 2.0;
        for _ in 0..5 {
            let middle = near.midpoint(far);
            *(if rejects(middle) { &mut far } else { &mut near }) = middle;
        }
        (estimate - far).max(-self.room(side))
    }

    /// Whether one of the fixed bets rejects. Their wealth is monotone in the mark, so that disposes
    /// of all marks that lie beyond.
    fn rejects_far(&self, mark: Mark, scale: f64) -> bool {
        let (sum, risk) = (self.played.sum(mark), self.risk(mark).bound);
        // Each bet is half the last. The bolder ones that could lose everything are not played.
        let boldest = doublings_to(risk / scale);
        (0..FAR_BETS).map(|more| boldest + f64::from(more)).any(|halvings| {
            let bet = STAKE / scale / halvings.exp2();
            let level = self.level + ((halvings + 1.0) * (halvings + 2.0) / FAR_SHARE).ln();
            // No bet grows by more than its multiple of the sum, which rules most out unplayed.
            bet * sum >= level
                && self.stages.iter().map(|stage| self.growth(stage, mark, bet)).sum::<f64>()
                    >= level
        })
    }

    /// Whether hedged bets reject. The variance is forecast from the units already seen.
    fn rejects(&self, mark: Mark) -> bool {
        let (risk, in_pilot) = (self.risk(mark), self.in_pilot.squares(mark));
        let mut wealth = Wealth::needing(self.level + risk.nats - (1.0 - FAR_SHARE).ln());
        self.stages.iter().any(|stage| {
            let variance = (in_pilot + stage.before.squares(mark)) / stage.start as f64;
            let bet = wealth.bet(variance * (self.gains.len() - stage.start) as f64, risk.bound);
            wealth.grow(self.growth(stage, mark, bet))
        })
    }

    /// The nats by which a bet on each unit of a stage grows the wealth.
    fn growth(&self, &Stage { start, end, .. }: &Stage, mark: Mark, bet: f64) -> f64 {
        let (on_gain, on_bottom) = (bet * mark.side, bet * mark.offset);
        let (gains, bottoms) = (&self.gains[start..end], &self.units.bottom[start..end]);
        let lanes = fold_lanes(gains, bottoms, 1.0, |product, gain, bottom| {
            product * (1.0 + on_gain * gain - on_bottom * bottom)
        });
        // An overflow must not pass for a win that the later stages could have undone.
        lanes.into_iter().product::<f64>().min(f64::MAX).ln()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every sequence of 14 coins, so the level is checked exactly.
    #[test]
    fn each_end_fails_no_more_often_than_its_level() {
        for (chance, greatest_bottom) in [(0.5, Some(1.0)), (0.2, Some(1.0)), (0.37, None)] {
            let (mut too_high, mut too_low) = (0.0, 0.0);
            for coins in 0..1_i32 << 14 {
                let top: Vec<f64> = (0..14).map(|at| f64::from(coins >> at & 1)).collect();
                let (limits, bottom) = ((0.0, 1.0), &[1.0; 14]);
                let units = Ratio {
                    top: &top,
                    bottom,
                    limits,
                    greatest_bottom,
                    least_reach: 0.0,
                    foreseen: (0.0, 0.0),
                };
                let (low, high) = units.interval(2.0);
                let heads = coins.count_ones() as i32;
                let weight = f64::powi(chance, heads) * f64::powi(1.0 - chance, 14 - heads);
                too_high += weight * f64::from(low > chance);
                too_low += weight * f64::from(high < chance);
            }
            for missed in [too_high, too_low] {
                // A bound that is followed over so few units leaves the level unused.
                let least = if greatest_bottom.is_some() { 0.05 } else { 0.0 };
                assert!((least..=1.0).contains(&(missed * f64::exp(2.0))), "{chance} {missed}");
            }
        }
    }
}
