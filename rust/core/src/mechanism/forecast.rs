//! Codes for the width and the value of an answer about a model, which learn from earlier answers.
//!
//! Each code is a Bayesian mixture of experts. An expert is a probability over the symbols, and the
//! past fixes both the experts and their weights, so the mixture is a probability too.

use crate::{Result, ensure};

/// Each centre has an expert at each of these scales, in cells of the grid. The usual ones are four
/// apart, so the nearest is within 0.2 nats of the best.
const SCALES: [f64; 6] = [0.3, 1.2, 5.0, 20.0, 100.0, 1000.0];
/// After each symbol this share of the weight is dealt out anew, so that an expert can come back.
const FORGETTING: f64 = 0.05;
/// The weights of a width's experts. The first width is known only to a factor of two or so, and a
/// later one is mostly within a place of the last.
const FIRST_WIDTH: [f64; SCALES.len()] = [0.02, 0.1, 0.55, 0.25, 0.07, 0.01];
const LATER_WIDTH: [f64; SCALES.len()] = [0.5, 0.35, 0.1, 0.04, 0.009, 0.001];
/// A value's first expert knows only that the interval holds. It starts with as much weight as all
/// the others, so that it never costs much more than its own bound.
const VALUE_EXPERTS: usize = 1 + 3 * SCALES.len();

/// What the earlier answers of one kind foretell. A ledger stores it as its `numbers`.
#[derive(Clone, Debug, PartialEq)]
pub struct Forecast {
    /// Of the last answer: the place of its width on the grid, its value, and that less its guess.
    pub width: f64,
    value: f64,
    gap: f64,
    width_weights: [f64; SCALES.len()],
    value_weights: [f64; VALUE_EXPERTS],
}

/// A value on a grid that has a point at its guess.
pub struct Cell {
    pub guess: Option<f64>,
    pub value: f64,
    pub step: f64,
    /// How many points of the grid could have an interval that holds, unless it is infinite.
    pub choices: Option<f64>,
}

impl Forecast {
    pub fn first(width: f64) -> Self {
        Self {
            width,
            value: 0.0,
            gap: 0.0,
            width_weights: FIRST_WIDTH,
            value_weights: value_prior(),
        }
    }

    pub fn numbers(&self) -> Vec<f64> {
        [&[self.width, self.value, self.gap][..], &self.width_weights, &self.value_weights].concat()
    }

    pub fn from_numbers(numbers: &[f64]) -> Result<Self> {
        let mut forecast = Self::first(0.0);
        ensure!(
            numbers.len() == forecast.numbers().len()
                && numbers.iter().all(|number| number.is_finite())
                && numbers[0].abs() < 1e6
                && numbers[3..].iter().all(|&weight| weight > 0.0),
            "a forecast of the account is impossible"
        );
        (forecast.width, forecast.value, forecast.gap) = (numbers[0], numbers[1], numbers[2]);
        let (widths, values) = numbers[3..].split_at(SCALES.len());
        forecast.width_weights.copy_from_slice(widths);
        forecast.value_weights.copy_from_slice(values);
        Ok(forecast)
    }

    /// The distance between the places that the next width can have, of which the last is one. A
    /// first answer is often the only one, so its width gets a finer grid for 0.7 nats.
    pub fn spacing(&self) -> f64 {
        if self.is_first() { 0.5 } else { 1.0 }
    }

    fn is_first(&self) -> bool {
        self.width_weights == FIRST_WIDTH
    }

    /// Returns the nats of a width, given by its place on the grid.
    pub fn charge_width(&mut self, width: f64) -> f64 {
        let (is_first, distance) = (self.is_first(), (width - self.width) / self.spacing());
        let chances = SCALES.map(|scale| Some(cell_chance(distance, scale)));
        let nats = mix(&mut self.width_weights, &LATER_WIDTH, &chances);
        if is_first {
            // How far off the first forecast was says nothing of the later ones.
            self.width_weights = LATER_WIDTH;
        }
        self.width = width;
        nats
    }

    /// Returns the nats of a value. It is sought near its guess, near the last value, and as far
    /// from its guess as the last was.
    pub fn charge_value(&mut self, &Cell { guess, value, step, choices }: &Cell) -> f64 {
        let centres = [guess, Some(self.value), guess.map(|guess| guess + self.gap)];
        let near = |centre: Option<f64>| {
            SCALES.map(|scale| centre.map(|centre| cell_chance((value - centre) / step, scale)))
        };
        let mut chances = vec![choices.map(f64::recip)];
        chances.extend(centres.into_iter().flat_map(near));
        (self.value, self.gap) = (value, guess.map_or(0.0, |guess| value - guess));
        mix(&mut self.value_weights, &value_prior(), &chances)
    }
}

fn value_prior() -> [f64; VALUE_EXPERTS] {
    std::array::from_fn(|at| if at == 0 { 0.5 } else { 0.5 / (VALUE_EXPERTS - 1) as f64 })
}

/// The chance of the cell at a `distance` from the centre, under Student's t with two degrees of
/// freedom. Its tails are heavy enough that no distance is very dear.
fn cell_chance(distance: f64, scale: f64) -> f64 {
    // The upper tail, in a form that does not cancel.
    let tail = |x: f64| {
        let radius = x.hypot(scale);
        scale * scale / (2.0 * radius * (radius + x))
    };
    let (near, far) = (distance.abs() - 0.5, distance.abs() + 0.5);
    match near {
        ..0.0 => 1.0 - tail(-near) - tail(far),
        ..1e3 => tail(near) - tail(far),
        // The density at the far edge is a lower bound.
        _ => (scale * scale / (2.0 * far.hypot(scale).powi(3))).max(f64::MIN_POSITIVE),
    }
}

/// Returns the nats of a symbol to which the experts gave these `chances`, and learns from it. An
/// expert with no chance has abstained, and keeps its weight.
fn mix(weights: &mut [f64], prior: &[f64], chances: &[Option<f64>]) -> f64 {
    let voting =
        || weights.iter().zip(chances).filter_map(|(&weight, &chance)| Some((weight, chance?)));
    let total: f64 = voting().map(|(weight, _)| weight).sum();
    let mixed = voting().map(|(weight, chance)| weight / total * chance).sum::<f64>();
    let (all, priors) = (weights.iter().sum::<f64>(), prior.iter().sum::<f64>());
    for ((weight, prior), chance) in weights.iter_mut().zip(prior).zip(chances) {
        let learnt = *weight / all * chance.map_or(1.0, |chance| chance / mixed);
        *weight = (1.0 - FORGETTING) * learnt + FORGETTING * prior / priors;
    }
    -mixed.ln()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_codes_are_probabilities() {
        let mut forecast = Forecast::first(3.0);
        for (guess, choices) in [(Some(0.3), None), (None, None), (Some(-2.0), Some(9.0))] {
            let cell = |at: i32| {
                let value = guess.unwrap_or(0.0) + 0.1 * f64::from(at);
                Cell { guess, value, step: 0.1, choices }
            };
            let chance = |nats: f64| (-nats).exp();
            let range = if choices.is_some() { -4..5 } else { -20_000..20_000 };
            let values: f64 =
                range.map(|at| chance(forecast.clone().charge_value(&cell(at)))).sum();
            let widths: f64 = (-20_000..20_000)
                .map(|at| chance(forecast.clone().charge_width(forecast.spacing() * f64::from(at))))
                .sum();
            assert!(values <= 1.0 && values > if choices.is_some() { 0.4 } else { 0.999 });
            assert!(widths <= 1.0 && widths > 0.999);
            forecast.charge_value(&cell(2));
            forecast.charge_width(5.0);
            assert_eq!(Forecast::from_numbers(&forecast.numbers()).unwrap(), forecast);
        }
    }
}
