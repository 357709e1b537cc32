//! Every storage on every instruction set, against plain loops in f64.

use thresholdout_core::kernels::columns::{ColumnSums, Layout, Precision, Request};
use thresholdout_core::kernels::{Coefficients, scores};
use thresholdout_core::matrix::{Cell, Decode, Dense, Genotypes, Order, Rows, Sparse};
use thresholdout_core::tile::{Runtime, instruction_sets};

const SHAPES: [(usize, usize); 7] =
    [(1, 1), (2, 37), (17, 3), (129, 65), (700, 33), (9001, 5), (40_000, 17)];

/// Genotype-like values, which every storage can hold, with some missing.
struct Case {
    shape: (usize, usize),
    cells: Vec<f64>,
}

fn random(seed: usize) -> f64 {
    let bits = (seed as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((bits ^ (bits >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 11) as f64 / (1_u64 << 53) as f64
}

impl Case {
    fn new(shape: (usize, usize)) -> Self {
        let cell = |at| if random(at) < 0.002 { f64::NAN } else { (3.0 * random(at)).floor() };
        Self { shape, cells: (0..shape.0 * shape.1).map(cell).collect() }
    }

    fn get(&self, row: usize, column: usize) -> f64 {
        self.cells[row * self.shape.1 + column]
    }

    fn lines(&self, order: Order) -> Vec<Vec<f64>> {
        let (rows, columns) = (0..self.shape.0, 0..self.shape.1);
        match order {
            Order::RowMajor => rows
                .map(|row| columns.clone().map(|column| self.get(row, column)).collect())
                .collect(),
            Order::ColumnMajor => columns
                .map(|column| rows.clone().map(|row| self.get(row, column)).collect())
                .collect(),
        }
    }

    fn selections(&self) -> [Vec<i64>; 2] {
        let all = 0..self.shape.0 as i64;
        [all.clone().collect(), all.filter(|&row| row == 0 || random(row as usize) < 0.4).collect()]
    }

    fn check_sums(&self, matrix: &dyn ColumnSums) {
        let columns = self.shape.1;
        let (centre, low, high) = (vec![0.75; columns], vec![0.5; columns], vec![1.5; columns]);
        for listed in self.selections() {
            let rows = Rows::new(Some(&listed), self.shape.0).unwrap();
            for (vectors, squared, clipped) in [(1, 0, false), (3, 1, false), (2, 1, true)] {
                let weights: Vec<f64> =
                    (0..vectors * listed.len()).map(|at| random(7 * at) - 0.4).collect();
                for (precision, tolerance) in
                    [(Precision::Single, 3e-6), (Precision::Double, 1e-13)]
                {
                    let request = Request {
                        layout: Layout { vectors, squared },
                        weights: &weights,
                        centre: clipped.then_some(&centre),
                        clip: clipped.then_some((&low, &high)),
                        extremes: false,
                        precision,
                    };
                    let width = request.layout.width();
                    for (name, level) in instruction_sets() {
                        let run = |threads| {
                            let mut out = vec![0.0; columns * width];
                            matrix
                                .column_sums(
                                    &Runtime::new(level, threads).unwrap(),
                                    rows,
                                    &request,
                                    &mut out,
                                )
                                .unwrap();
                            out
                        };
                        let out = run(1);
                        assert!(out == run(3), "{name}: the bits depend on the threads");
                        for (column, record) in out.chunks(width).enumerate() {
                            for (slot, expected) in self.expected(column, &listed, &request) {
                                let error = (record[slot] - expected).abs() / listed.len() as f64;
                                assert!(
                                    error <= tolerance,
                                    "{name} {:?} slot {slot}: {error}",
                                    self.shape
                                );
                            }
                        }
                    }
                }
            }
        }
    }

    fn expected(&self, column: usize, rows: &[i64], request: &Request) -> Vec<(usize, f64)> {
        let cells = rows.iter().map(|&row| self.get(row as usize, column));
        let cells: Vec<f64> = cells
            .map(|cell| if request.clip.is_some() { cell.clamp(0.5, 1.5) } else { cell })
            .collect();
        let present: Vec<f64> = cells.iter().copied().filter(|cell| !cell.is_nan()).collect();
        let mean = present.iter().sum::<f64>() / present.len().max(1) as f64;
        let centre = request.centre.map_or(mean, |centre| centre[column]);
        let sum = |power: i32, weights: &[f64]| -> f64 {
            let terms = cells.iter().zip(weights).filter(|pair| !pair.0.is_nan());
            let terms: Vec<f64> =
                terms.map(|(cell, weight)| (cell - centre).powi(power) * weight).collect();
            terms.chunks(200).map(|run| run.iter().sum::<f64>()).sum()
        };
        let ones = vec![1.0; cells.len()];
        let mut slots =
            vec![(0, centre), (1, present.len() as f64), (2, sum(1, &ones)), (3, sum(2, &ones))];
        for (vector, weights) in request.weights.chunks(cells.len()).enumerate() {
            slots.push((6 + vector, sum(1, weights)));
            if vector < request.layout.squared {
                slots.push((6 + 2 * request.layout.vectors + vector, sum(2, weights)));
            }
        }
        slots
    }

    fn check_scores(&self, matrix: &dyn Decode) {
        let columns: Vec<i64> = (0..self.shape.1 as i64).step_by(2).collect();
        let weights: Vec<f64> =
            (0..3 * columns.len()).map(|at| (4.0 * random(at)).floor()).collect();
        let coefficients = Coefficients {
            columns: &columns,
            fill: &vec![0.5; columns.len()],
            weights: &weights,
            models: 3,
        };
        for listed in self.selections() {
            for (name, level) in instruction_sets() {
                let mut out = vec![0.0; 3 * listed.len()];
                let rows = Rows::new(Some(&listed), self.shape.0).unwrap();
                scores(&Runtime::new(level, 2).unwrap(), matrix, rows, &coefficients, &mut out)
                    .unwrap();
                for (at, &score) in out.iter().enumerate() {
                    let (model, row) = (at / listed.len(), listed[at % listed.len()] as usize);
                    let cells = columns.iter().map(|&column| self.get(row, column as usize));
                    let terms = cells.zip(weights.chunks(3)).map(|(cell, weights)| {
                        weights[model] * if cell.is_nan() { 0.5 } else { cell }
                    });
                    assert_eq!(score, terms.sum::<f64>(), "{name} {:?}", self.shape);
                }
            }
        }
    }
}

fn check_dense<T: Cell>(marker: Option<f64>, convert: impl Fn(f64) -> T) {
    for case in SHAPES.map(Case::new) {
        for order in [Order::RowMajor, Order::ColumnMajor] {
            let lines = case.lines(order);
            let stored = |&cell: &f64| convert(marker.filter(|_| cell.is_nan()).unwrap_or(cell));
            let cells: Vec<T> = lines.concat().iter().map(stored).collect();
            let matrix = Dense::new(&cells, case.shape, order, lines[0].len(), marker).unwrap();
            case.check_sums(&matrix);
            case.check_scores(&matrix);
        }
    }
}

#[test]
fn floats() {
    check_dense(None, |cell| cell);
    check_dense(None, |cell| cell as f32);
}

#[test]
fn bytes() {
    check_dense(Some(-127.0), |cell| cell as i8);
    check_dense(Some(255.0), |cell| cell as u8);
}

#[test]
fn genotypes() {
    let code = |cell: f64| if cell.is_nan() { 1 } else { [3_u8, 2, 0][cell as usize] };
    let byte = |cells: &[f64]| cells.iter().rev().fold(0, |byte, &cell| byte << 2 | code(cell));
    for case in SHAPES.map(Case::new) {
        let lines = case.lines(Order::ColumnMajor);
        let bytes: Vec<u8> = lines.iter().flat_map(|line| line.chunks(4).map(byte)).collect();
        let matrix = Genotypes::new(&bytes, case.shape).unwrap();
        case.check_sums(&matrix);
        case.check_scores(&matrix);
    }
}

#[test]
fn sparse() {
    for case in SHAPES.map(Case::new) {
        for order in [Order::RowMajor, Order::ColumnMajor] {
            let (mut values, mut indices, mut starts) = (Vec::new(), Vec::new(), vec![0]);
            for line in case.lines(order) {
                for (index, value) in (0..).zip(line).filter(|cell| cell.1 != 0.0) {
                    indices.push(index);
                    values.push(value);
                }
                starts.push(values.len() as i32);
            }
            case.check_sums(&Sparse::new(&values, &indices, &starts, case.shape, order).unwrap());
        }
    }
}

#[test]
fn views_that_do_not_fit_are_refused() {
    assert!(Dense::new(&[0.0_f32; 5], (2, 3), Order::RowMajor, 3, None).is_err());
    assert!(Dense::new(&[0.0_f32; 6], (2, 3), Order::RowMajor, usize::MAX, None).is_err());
    assert!(Genotypes::new(&[0; 3], (5, 2)).is_err());
    assert!(Sparse::new(&[1.0], &[0], &[0, 2], (1, 1), Order::RowMajor).is_err());
    for rows in [[1, 1], [-1, 0], [0, 3]] {
        assert!(Rows::new(Some(&rows), 3).is_err());
    }
}
