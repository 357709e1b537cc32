//! What the rows that a column lacks contribute to the normal equations of a regression.

use fearless_simd::{Level, dispatch, f64x8, prelude::*};

use crate::matrix::{Cell, Dense, Genotypes, Order, Position, Rows, Sparse, check_indices};
use crate::stats::Gram;
use crate::tile::{Runtime, ranges};
use crate::{Result, ensure};

/// Columns in a task: enough for a row of bytes to span whole cache lines.
const TOGETHER: usize = 256;
/// Products are summed in tiles of this shape, which fit the registers of AVX2.
const TALL: usize = 4;
const WIDE: usize = 8;
/// Cells that are searched at a time, one for each bit of a mask.
const WORD: usize = 64;

/// Is told the place of a column among those asked for, and the rising rows that it lacks.
type Visit<'a> = &'a mut dyn FnMut(usize, &[usize]);

/// A matrix that can list its missing cells.
pub trait MissingCells: Sync {
    fn size(&self) -> (usize, usize);

    /// Visits each of `columns`, which rise. Rows that are not among `rows` may be listed too.
    fn find_missing(&self, level: Level, rows: Rows, columns: &[i64], visit: Visit);
}

/// Writes, for each of `columns`, the [`Gram`] record of the rows that it lacks.
///
/// `variables` holds the covariates and then the targets of one selected row after another. Each
/// column is summed by one thread in the order of its rows, so the bits never depend on threads.
pub fn missing_grams(
    runtime: &Runtime,
    matrix: &dyn MissingCells,
    rows: Rows,
    columns: &[i64],
    (gram, variables): (Gram, &[f64]),
    out: &mut [f64],
) -> Result<()> {
    let ((height, width), count) = (matrix.size(), gram.variables());
    check_indices(columns, width, "column")?;
    ensure!(columns.is_sorted_by(|a, b| a < b), "columns must rise and not repeat");
    ensure!(variables.len() == rows.count() * count, "each row needs {count} variables");
    ensure!(out.len() == columns.len() * gram.width(), "the output has the wrong size");
    // Rows that are not selected stay zero. A tile may read on into the next row, or the padding.
    let mut table = vec![0.0; height * count + WIDE];
    for (row, values) in rows.iter().zip(variables.chunks(count)) {
        table[row * count..][..count].copy_from_slice(values);
    }
    let tasks = columns.chunks(TOGETHER).zip(out.chunks_mut(TOGETHER * gram.width()));
    runtime.map(rows.count() * columns.len(), tasks, |(columns, out)| {
        matrix.find_missing(runtime.level, rows, columns, &mut |at, missing| {
            let record = &mut out[at * gram.width()..][..gram.width()];
            dispatch!(runtime.level, simd => sum_products(simd, gram, &table, missing, record));
        });
    });
    Ok(())
}

#[inline(always)]
fn sum_products<S: Simd>(simd: S, gram: Gram, table: &[f64], rows: &[usize], record: &mut [f64]) {
    let count = gram.variables();
    for down in ranges(count, TALL) {
        for across in ranges(down.end.min(gram.covariates), WIDE) {
            let mut tile = [f64x8::splat(simd, 0.0); TALL];
            for &row in rows {
                let left = &table[row * count + down.start..][..TALL];
                let right = f64x8::from_slice(simd, &table[row * count + across.start..][..WIDE]);
                for (sums, &left) in tile.iter_mut().zip(left) {
                    *sums += right * left;
                }
            }
            for (variable, sums) in down.clone().zip(tile) {
                let wanted = across.start..across.end.min(variable + 1);
                for (covariate, &sum) in wanted.zip(sums.as_slice()) {
                    record[gram.line(variable).start + covariate] = sum;
                }
            }
        }
    }
    for target in gram.covariates..count {
        record[gram.line(target).end - 1] =
            rows.iter().map(|row| table[row * count + target].powi(2)).sum();
    }
}

/// The places of the bits that are set, from the lowest.
#[inline(always)]
fn ones(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        place
    })
}

impl MissingCells for Genotypes<'_> {
    fn size(&self) -> (usize, usize) {
        self.shape
    }

    fn find_missing(&self, level: Level, _: Rows, columns: &[i64], visit: Visit) {
        // A missing call is the code 01.
        let calls = |word: u64| word & !(word >> 1) & 0x5555_5555_5555_5555;
        let (mut masks, mut missing) = (vec![0; self.stride().div_ceil(8)], Vec::new());
        for (at, &column) in columns.iter().enumerate() {
            let bytes = self.line(column as usize);
            let (words, rest) = bytes.as_chunks();
            missing.clear();
            dispatch!(level, _ => {
                for (mask, &word) in masks.iter_mut().zip(words) {
                    *mask = calls(u64::from_le_bytes(word));
                }
                if let Some(last) = masks.get_mut(words.len()) {
                    *last = calls(rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
                }
                // A mask of the words that have any call spares a mispredicted branch on each.
                for (group, masks) in masks.chunks(WORD).enumerate() {
                    for word in ones(mask_of(masks, |mask| mask != 0)) {
                        let first = 32 * (group * WORD + word);
                        ones(masks[word]).for_each(|bit| missing.push(first + bit / 2));
                    }
                }
            });
            visit(at, &missing[..missing.partition_point(|&row| row < self.shape.0)]);
        }
    }
}

/// A bit for each of at most [`WORD`] items.
#[inline(always)]
fn mask_of<T: Copy>(items: &[T], test: impl Fn(T) -> bool) -> u64 {
    items.iter().enumerate().fold(0, |mask, (bit, &item)| mask | u64::from(test(item)) << bit)
}

impl<T: Cell> MissingCells for Dense<'_, T> {
    fn size(&self) -> (usize, usize) {
        self.shape
    }

    fn find_missing(&self, level: Level, rows: Rows, columns: &[i64], visit: Visit) {
        let is_missing = |cell: T| cell.value().is_nan() | (cell.value() == self.marker);
        if self.order == Order::ColumnMajor {
            let mut missing = Vec::new();
            for (at, &column) in columns.iter().enumerate() {
                missing.clear();
                dispatch!(level, _ => {
                    for (word, cells) in self.line(column as usize).chunks(WORD).enumerate() {
                        ones(mask_of(cells, is_missing)).for_each(|bit| missing.push(word * WORD + bit));
                    }
                });
                visit(at, &missing);
            }
            return;
        }
        // Neighbouring columns are searched together: the cells that they span, and a mask of them.
        let runs: Vec<_> = columns
            .chunk_by(|&a, &b| a as usize / WORD == b as usize / WORD)
            .map(|run| {
                let wanted = run.iter().fold(0_u64, |mask, column| mask | 1 << (column - run[0]));
                (run[0] as usize..run[run.len() - 1] as usize + 1, wanted)
            })
            .collect();
        let mut missing = vec![Vec::new(); columns.len()];
        dispatch!(level, _ => {
            for row in rows.iter() {
                let mut first = 0;
                for (span, wanted) in &runs {
                    for bit in ones(mask_of(&self.line(row)[span.clone()], is_missing) & wanted) {
                        missing[first + (wanted & ((1 << bit) - 1)).count_ones() as usize].push(row);
                    }
                    first += wanted.count_ones() as usize;
                }
            }
        });
        missing.iter().enumerate().for_each(|(at, missing)| visit(at, missing));
    }
}

impl<T: Cell, I: Position> MissingCells for Sparse<'_, T, I> {
    fn size(&self) -> (usize, usize) {
        self.shape
    }

    fn find_missing(&self, _: Level, rows: Rows, columns: &[i64], visit: Visit) {
        for (at, &column) in columns.iter().enumerate() {
            let missing: Vec<_> = if self.order == Order::RowMajor {
                rows.iter().filter(|&row| self.get(row, column as usize).is_nan()).collect()
            } else {
                let (indices, values) = self.line(column as usize);
                let lacking = indices.iter().zip(values).filter(|cell| cell.1.value().is_nan());
                lacking.map(|cell| cell.0.index()).filter(|&row| row < self.shape.0).collect()
            };
            visit(at, &missing);
        }
    }
}
