//! Least squares on each column's own rows, by Cholesky's method on a downdated Gram matrix.

use std::ops::Range;

use crate::tile::Runtime;
use crate::{Result, ensure};

/// A covariate is redundant on a column's rows if the earlier ones leave less than this share of
/// its sum of squares over all rows. The downdate is good to about 1e-13, and this leaves a margin.
const REDUNDANT: f64 = 1e-10;
/// Columns in a task, which then takes about a tenth of a millisecond with ten covariates.
const TOGETHER: usize = 256;

/// The layout of a record of sums of products: a line for each covariate, then for each target.
///
/// A line holds the variable's products with the covariates before it, and then with itself.
#[derive(Clone, Copy)]
pub struct Gram {
    /// With the intercept, which comes first.
    pub covariates: usize,
    pub targets: usize,
}

impl Gram {
    pub fn new(covariates: usize, variables: usize) -> Result<Self> {
        ensure!(
            0 < covariates && covariates <= variables && variables < 1 << 24,
            "the numbers of covariates and targets are out of range"
        );
        Ok(Self { covariates, targets: variables - covariates })
    }

    pub fn variables(self) -> usize {
        self.covariates + self.targets
    }

    pub fn width(self) -> usize {
        self.line(self.variables()).start
    }

    #[inline(always)]
    pub(crate) fn line(self, variable: usize) -> Range<usize> {
        let before = variable.min(self.covariates);
        let start = before * (before + 1) / 2 + (variable - before) * (self.covariates + 1);
        start..start + before + 1
    }
}

/// The sums of a batch of columns, one column after another.
pub struct Equations<'a> {
    pub gram: Gram,
    /// The record of all rows.
    pub whole: &'a [f64],
    /// The record of the rows that each column lacks.
    pub missing: &'a [f64],
    /// Each column's products with the covariates, with the targets and with itself.
    pub products: &'a [f64],
}

/// What the covariates leave, on each column's own rows.
#[derive(Default)]
pub struct Partialled {
    /// The number of covariates that are not redundant there.
    pub rank: Vec<f64>,
    /// The least share of its whole sum of squares that one of those keeps.
    pub least_pivot: Vec<f64>,
    /// The column's sum of squares.
    pub spread: Vec<f64>,
    /// Its product with each target.
    pub products: Vec<f64>,
    /// The sum of squares of each target.
    pub squares: Vec<f64>,
}

/// Takes the covariates out of each column and of the targets, on the rows that the column has.
pub fn partial_out(runtime: &Runtime, equations: &Equations) -> Result<Partialled> {
    let &Equations { gram, whole, missing, products } = equations;
    let (width, length) = (gram.width(), gram.variables() + 1);
    let columns = products.len() / length;
    ensure!(
        whole.len() == width
            && missing.len() == columns * width
            && products.len() == columns * length,
        "the sums disagree in size"
    );
    let tasks = missing.chunks(TOGETHER * width).zip(products.chunks(TOGETHER * length));
    let parts = runtime.map(missing.len() * 64, tasks, |(missing, products)| {
        let mut solver = Solver::new(gram, whole);
        for (missing, products) in missing.chunks(width).zip(products.chunks(length)) {
            solver.solve(missing, products);
        }
        solver.out
    });
    let join =
        |field: fn(&Partialled) -> &Vec<f64>| parts.iter().flat_map(field).copied().collect();
    Ok(Partialled {
        rank: join(|part| &part.rank),
        least_pivot: join(|part| &part.least_pivot),
        spread: join(|part| &part.spread),
        products: join(|part| &part.products),
        squares: join(|part| &part.squares),
    })
}

struct Solver<'a> {
    gram: Gram,
    whole: &'a [f64],
    /// Cholesky's factor below the diagonal, with zeros under a redundant covariate.
    factor: Vec<f64>,
    column: Vec<f64>,
    out: Partialled,
}

impl<'a> Solver<'a> {
    fn new(gram: Gram, whole: &'a [f64]) -> Self {
        let (factor, column) = (vec![0.0; gram.width()], vec![0.0; gram.covariates]);
        Self { gram, whole, factor, column, out: Partialled::default() }
    }

    fn solve(&mut self, missing: &[f64], products: &[f64]) {
        let Self { gram, whole, factor, column, out } = self;
        for ((own, whole), missing) in factor.iter_mut().zip(*whole).zip(missing) {
            *own = whole - missing;
        }
        column.copy_from_slice(&products[..gram.covariates]);
        let (mut rank, mut least_pivot) = (0.0, 1.0_f64);
        // A covariate at a time, since the later lines then do not wait for each other.
        for covariate in 0..gram.covariates {
            let own = gram.line(covariate);
            let (done, later) = factor.split_at_mut(own.end);
            let (line, size) = (&done[own.start..own.end - 1], whole[own.end - 1]);
            let pivot = done[own.end - 1] - dot(line, line);
            let mut reciprocal = 0.0;
            if pivot > REDUNDANT * size {
                (rank, least_pivot) = (rank + 1.0, least_pivot.min(pivot / size));
                reciprocal = pivot.sqrt().recip();
            }
            let eliminate = |other: &mut [f64]| {
                other[covariate] = (other[covariate] - dot(line, other)) * reciprocal;
            };
            for variable in covariate + 1..gram.variables() {
                eliminate(&mut later[gram.line(variable).start - own.end..]);
            }
            eliminate(column);
        }
        out.rank.push(rank);
        out.least_pivot.push(least_pivot);
        out.spread.push(products[gram.variables()] - dot(column, column));
        for target in gram.covariates..gram.variables() {
            let (line, square) = factor[gram.line(target)].split_at(gram.covariates);
            out.products.push(products[target] - dot(line, column));
            out.squares.push(square[0] - dot(line, line));
        }
    }
}

/// The product over the length of the shorter.
#[inline(always)]
pub(super) fn dot(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(a, b)| a * b).sum()
}
