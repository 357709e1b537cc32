//! Logistic regression on one column at a time, beside covariates, by Newton's method.
//!
//! Where the likelihood has no maximum, Firth's penalty (Biometrika, 1993) gives it one. Rows are
//! held in f32, which keeps them in cache. Its rounding is a thousandth of a standard error or less.

use fearless_simd::{dispatch, f32x16, i32x16, prelude::*};

use super::least_squares::dot;
use crate::tile::Runtime;
use crate::{Result, ensure};

const LANES: usize = 16;
/// Vectors of rows in a run. They fill half of the registers of AVX-512.
const RUN: usize = 16;
/// A step this short, in standard errors, leaves an error of about its square times the skewness.
const SETTLED: f64 = 0.03;
/// Under separation the steps shrink in standard errors, and stay near one unit of log odds.
const SETTLED_LOG_ODDS: f64 = 0.02;
/// A fit that exists takes under ten steps. With the penalty it may take some tens.
const MOST_STEPS: [usize; 2] = [25, 200];

/// No vector of a run straddles two cache lines.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Run([[f32; LANES]; RUN]);

/// A value for each row, and zeros to the end of the last run.
type Line = Vec<Run>;
type Vectors<S> = [f32x16<S>; RUN];

/// A fit of a target of 0 and 1 to the covariates alone.
pub struct NullFit<'a> {
    /// The constant and then the standardised covariates, one after another.
    pub design: &'a [f64],
    pub target: &'a [f64],
    pub effects: &'a [f64],
    /// The precision of a normal prior on each covariate's effect.
    pub ridge: f64,
}

/// The log odds ratio and its standard error for each column of `cells`, on the rows that it has.
pub fn logistic_fits(runtime: &Runtime, null: &NullFit, cells: &[f64]) -> Result<Vec<[f64; 2]>> {
    let rows = null.target.len();
    ensure!(
        rows > 0
            && !null.effects.is_empty()
            && null.design.len() == rows * null.effects.len()
            && cells.len().is_multiple_of(rows),
        "each column and covariate needs an entry for every row"
    );
    let design: Vec<_> = null.design.chunks(rows).map(|own| line(own, |value| value)).collect();
    Ok(runtime.map(
        cells.len() * 64,
        cells.chunks(rows),
        |column| dispatch!(runtime.level, simd => fit_column(simd, null, &design, column)),
    ))
}

#[inline(always)]
fn line(values: &[f64], convert: impl Fn(f64) -> f64) -> Line {
    let mut line = vec![Run([[0.0; LANES]; RUN]); values.len().div_ceil(LANES * RUN)];
    for (run, values) in line.iter_mut().zip(values.chunks(LANES * RUN)) {
        for (out, &value) in run.0.as_flattened_mut().iter_mut().zip(values) {
            *out = convert(value) as f32;
        }
    }
    line
}

#[inline(always)]
fn fit_column<S: Simd>(simd: S, null: &NullFit, design: &[Line], column: &[f64]) -> [f64; 2] {
    // Any cell will do as an origin, and it keeps a large mean out of the f32.
    let origin = column.iter().copied().find(|cell| !cell.is_nan()).unwrap_or(0.0);
    let mut cells = line(column, |cell| cell - origin);
    let mut signs = line(null.target, |label| 2.0 * label - 1.0);
    let (zero, far) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, f32::INFINITY));
    let (mut least, mut greatest, mut total, mut count) = ([far; 2], [-far; 2], zero, zero);
    let pairs =
        cells.iter().zip(&mut signs).flat_map(|(cells, signs)| cells.0.iter().zip(&mut signs.0));
    for (cells, signs) in pairs {
        let (x, sign) = (f32x16::from_slice(simd, cells), f32x16::from_slice(simd, signs));
        let sign = x.is_nan().select(zero, sign);
        for (label, has) in [sign.simd_lt(zero), sign.simd_gt(zero)].into_iter().enumerate() {
            least[label] = least[label].min(has.select(x, far));
            greatest[label] = greatest[label].max(has.select(x, -far));
            total += has.select(x, zero);
        }
        count += sign.abs();
        sign.store_slice(signs);
    }
    let (least, greatest) =
        (least.map(|own| own.reduce_min()), greatest.map(|own| own.reduce_max()));
    let (mean, reach) = (
        total.reduce_sum() / count.reduce_sum(),
        greatest[0].max(greatest[1]) - least[0].min(least[1]),
    );
    if !(reach > 0.0 && least[0].max(least[1]).is_finite()) {
        return [f64::NAN; 2];
    }
    for run in &mut cells {
        for cell in run.0.as_flattened_mut() {
            *cell = if cell.is_nan() { 0.0 } else { (*cell - mean) / reach };
        }
    }
    let lines: Vec<_> = design.iter().chain([&cells]).map(Vec::as_slice).collect();
    let model = Model { simd, lines, signs, null };
    let separates = greatest[0] <= least[1] || greatest[1] <= least[0];
    for penalised in [false, true].into_iter().skip(usize::from(separates)) {
        if let Some(fit) = model.fit(penalised) {
            return fit.map(|value| value / f64::from(reach));
        }
    }
    [f64::NAN; 2]
}

struct Model<'a, S> {
    simd: S,
    /// The null model's design, and then the column, which has a range of 1.
    lines: Vec<&'a [Run]>,
    /// 1 for a case, -1 for a control, and 0 for a row that is left out.
    signs: Line,
    null: &'a NullFit<'a>,
}

impl<S: Simd> Model<'_, S> {
    #[inline(always)]
    fn fit(&self, penalised: bool) -> Option<[f64; 2]> {
        let last = self.lines.len() - 1;
        let mut effects = [self.null.effects, &[0.0]].concat();
        for _ in 0..MOST_STEPS[usize::from(penalised)] {
            let (mut root, mut gradient) = self.derivatives(&effects, None)?;
            if penalised {
                (root, gradient) = self.derivatives(&effects, Some(&root))?;
            }
            let standard: Vec<_> = root.iter().map(|line| dot(line, &gradient)).collect();
            let step: Vec<f64> = (0..=last)
                .map(|at| {
                    root[at..].iter().zip(&standard[at..]).map(|(line, z)| line[at] * z).sum()
                })
                .collect();
            // A first step from the null can overshoot by far for a rare variant.
            let longest = step[..last].iter().fold(1.0_f64, |longest, own| longest.max(own.abs()));
            let damping = longest.max(step[last].abs() / effects[last].abs().max(2.0));
            effects.iter_mut().zip(&step).for_each(|(effect, step)| *effect += step / damping);
            if dot(&standard, &standard) < SETTLED.powi(2) && step[last].abs() < SETTLED_LOG_ODDS {
                return Some([effects[last], root[last][last]]);
            }
        }
        None
    }

    /// The inverse of the information's Cholesky factor, and the gradient. Given that inverse, they
    /// are Firth's: each row also counts as half its leverage of a case, and as much of a control.
    #[inline(always)]
    fn derivatives(
        &self,
        effects: &[f64],
        root: Option<&[Vec<f64>]>,
    ) -> Option<(Vec<Vec<f64>>, Vec<f64>)> {
        let (simd, size) = (self.simd, self.lines.len());
        let (zero, one) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 1.0));
        let mut information: Vec<_> = (1..=size).map(|length| vec![zero; length]).collect();
        let mut gradient = vec![zero; size];
        for (run, signs) in self.signs.iter().enumerate() {
            let (mut weights, mut residuals) = ([zero; RUN], [zero; RUN]);
            let (log_odds, mut variances) = (self.combined(effects, run), [zero; RUN]);
            for line in root.unwrap_or(&[]) {
                let parts = self.combined(line, run);
                for (variance, part) in variances.iter_mut().zip(parts) {
                    *variance += part * part;
                }
            }
            for (at, sign) in signs.0.iter().enumerate() {
                let sign = f32x16::from_slice(simd, sign);
                // The chance of the other label, which keeps its digits where the fit is good.
                let miss = one / (one + exp(simd, sign * log_odds[at]));
                let weight = miss * (one - miss) * sign.abs();
                let leverage = weight * variances[at];
                weights[at] = weight * (one + leverage);
                residuals[at] = sign * (miss + leverage * (miss - 0.5));
            }
            for (at, line) in self.lines.iter().enumerate() {
                gradient[at] += product(simd, &residuals, &line[run]);
                let mut weighted = weights;
                for (weighted, cells) in weighted.iter_mut().zip(&line[run].0) {
                    *weighted *= f32x16::from_slice(simd, cells);
                }
                for (sum, other) in information[at].iter_mut().zip(&self.lines) {
                    *sum += product(simd, &weighted, &other[run]);
                }
            }
        }
        let totals = |sums: &Vec<f32x16<S>>| -> Vec<f64> {
            sums.iter().map(|sum| sum.as_slice().iter().copied().map(f64::from).sum()).collect()
        };
        let mut information: Vec<_> = information.iter().map(totals).collect();
        let mut gradient = totals(&gradient);
        for covariate in 1..size - 1 {
            information[covariate][covariate] += self.null.ridge;
            gradient[covariate] -= self.null.ridge * effects[covariate];
        }
        Some((inverse_root(&information)?, gradient))
    }

    /// A combination of the first lines, over one run.
    #[inline(always)]
    fn combined(&self, factors: &[f64], run: usize) -> Vectors<S> {
        let mut sums = [f32x16::splat(self.simd, 0.0); RUN];
        for (line, &factor) in self.lines.iter().zip(factors) {
            for (sum, cells) in sums.iter_mut().zip(&line[run].0) {
                *sum = f32x16::from_slice(self.simd, cells).mul_add(factor as f32, *sum);
            }
        }
        sums
    }
}

/// Two chains halve the latency.
#[inline(always)]
fn product<S: Simd>(simd: S, vectors: &Vectors<S>, run: &Run) -> f32x16<S> {
    let (mut even, mut odd) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 0.0));
    for at in 0..RUN / 2 {
        even = vectors[2 * at].mul_add(f32x16::from_slice(simd, &run.0[2 * at]), even);
        odd = vectors[2 * at + 1].mul_add(f32x16::from_slice(simd, &run.0[2 * at + 1]), odd);
    }
    even + odd
}

/// Good to the last digit of an f32: a power of two, times Taylor's series of what is left.
#[inline(always)]
fn exp<S: Simd>(simd: S, x: f32x16<S>) -> f32x16<S> {
    let x = x.max(-60.0).min(60.0);
    let doublings = (x * std::f32::consts::LOG2_E).round_ties_even();
    let rest = x - doublings * std::f32::consts::LN_2;
    let mut sum = f32x16::splat(simd, 1.0);
    for term in (1..=7).rev() {
        sum = (sum * rest).mul_add(1.0 / term as f32, 1.0);
    }
    let exponent: i32x16<S> = (doublings + 127.0).to_int();
    sum * (exponent << 23).bitcast::<f32x16<S>>()
}

/// The lower triangle `R` with `R A R' = I`, from that of `A`, if `A` is positive definite.
fn inverse_root(matrix: &[Vec<f64>]) -> Option<Vec<Vec<f64>>> {
    let mut root: Vec<Vec<f64>> = Vec::new();
    for line in matrix {
        let along: Vec<_> = root.iter().map(|earlier| dot(earlier, line)).collect();
        let pivot = Some(line[root.len()] - dot(&along, &along)).filter(|&left| left > 0.0)?.sqrt();
        let mut next = vec![0.0; line.len()];
        next[root.len()] = 1.0 / pivot;
        for (earlier, along) in root.iter().zip(along) {
            next.iter_mut().zip(earlier).for_each(|(own, other)| *own -= along * other / pivot);
        }
        root.push(next);
    }
    Some(root)
}
