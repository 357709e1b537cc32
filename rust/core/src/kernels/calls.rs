//! Hard calls at two bits each, as a .bed has them, from any storage of genotypes.

use fearless_simd::{Level, dispatch};

use crate::matrix::{Cell, Decode, Dense, Genotypes, Order, Rows, check_indices};
use crate::tile::Runtime;
use crate::{Result, ensure};

/// Columns in a task.
const TOGETHER: usize = 16;
/// A dosage further than this from a whole number is no call: plink2's `--hard-call-threshold`.
const UNCERTAIN: f32 = 0.1;
const MISSING: u8 = 1;

pub trait Calls: Decode {
    /// Writes the codes of one column after another, and tells whether no cell was rounded.
    fn pack_calls(&self, level: Level, rows: Rows, columns: &[i64], out: &mut [u8]) -> bool;
}

/// Fills `out`, which holds zeros, and tells whether every cell was 0, 1, 2 or missing.
pub fn calls(
    runtime: &Runtime,
    matrix: &dyn Calls,
    rows: Rows,
    columns: &[i64],
    out: &mut [u8],
) -> Result<bool> {
    check_indices(columns, matrix.shape().1, "column")?;
    let stride = rows.count().div_ceil(4);
    ensure!(stride > 0 && out.len() == stride * columns.len(), "the output has the wrong size");
    // A task has its own table of the rows, which this many columns repay.
    let width = (columns.len() / (4 * runtime.threads())).max(TOGETHER);
    let tasks = columns.chunks(width).zip(out.chunks_mut(width * stride));
    let exact = runtime.map(rows.count() * columns.len(), tasks, |(columns, out)| {
        matrix.pack_calls(runtime.level, rows, columns, out)
    });
    Ok(exact.into_iter().all(|own| own))
}

/// For each choice among a byte's four people, and each byte, the codes of those chosen.
static CHOSEN: [[u8; 256]; 16] = {
    let (mut table, mut at) = ([[0; 256]; 16], 0);
    while at < 4 * 16 * 256 {
        let (choice, byte, person) = (at / 1024, at / 4 % 256, at % 4);
        if choice >> person & 1 == 1 {
            let before = (choice & ((1 << person) - 1_usize)).count_ones();
            table[choice][byte] |= (byte as u8 >> (2 * person) & 3) << (2 * before);
        }
        at += 1;
    }
    table
};

impl Calls for Genotypes<'_> {
    fn pack_calls(&self, _: Level, rows: Rows, columns: &[i64], out: &mut [u8]) -> bool {
        let mut choices = vec![0_u8; self.stride()];
        rows.iter().for_each(|row| choices[row / 4] |= 1 << (row % 4));
        let widths: Vec<_> = choices.iter().map(|choice| 2 * choice.count_ones()).collect();
        for (&column, out) in columns.iter().zip(out.chunks_mut(rows.count().div_ceil(4))) {
            let bytes = self.line(column as usize);
            if rows.count() == self.shape.0 {
                out.copy_from_slice(bytes);
                continue;
            }
            let (mut word, mut bits, mut done) = (0_u64, 0, 0);
            for ((&byte, &choice), width) in bytes.iter().zip(&choices).zip(&widths) {
                word |= u64::from(CHOSEN[usize::from(choice & 15)][usize::from(byte)]) << bits;
                bits += width;
                if bits >= 32 {
                    out[done..done + 4].copy_from_slice(&(word as u32).to_le_bytes());
                    (word, bits, done) = (word >> 32, bits - 32, done + 4);
                }
            }
            let rest = &mut out[done..];
            rest.copy_from_slice(&word.to_le_bytes()[..rest.len()]);
        }
        true
    }
}

impl<T: Cell> Calls for Dense<'_, T> {
    fn pack_calls(&self, level: Level, rows: Rows, columns: &[i64], out: &mut [u8]) -> bool {
        let (stride, mut exact) = (rows.count().div_ceil(4), true);
        let (mut codes, mut gathered) = (vec![0; 4 * stride], Vec::new());
        for (&column, out) in columns.iter().zip(out.chunks_mut(stride)) {
            let cells = match (self.order, rows) {
                (Order::ColumnMajor, Rows::Span { start, len }) => {
                    &self.line(column as usize)[start..][..len]
                }
                _ => {
                    gathered.clear();
                    gathered.extend(rows.iter().map(|row| {
                        let (line, at) = self.order.lines((row, column as usize));
                        self.line(line)[at]
                    }));
                    &gathered
                }
            };
            dispatch!(level, _ => {
                exact &= code_cells(cells, self.marker, &mut codes);
                for (byte, &four) in out.iter_mut().zip(codes.as_chunks().0) {
                    let four = u32::from_le_bytes(four);
                    *byte = (four | four >> 6 | four >> 12 | four >> 18) as u8;
                }
            });
        }
        exact
    }
}

#[inline(always)]
fn code_cells<T: Cell>(cells: &[T], marker: f64, codes: &mut [u8]) -> bool {
    let (mut exact, byte_marker) = (true, if marker.is_nan() { i16::MIN } else { marker as i16 });
    for (code, &cell) in codes.iter_mut().zip(cells) {
        // Bytes need no floats, and fill a vector's lanes four times as well.
        let ([none, one, two], is_exact) = if size_of::<T>() == 1 {
            let copies = [0, 1, 2].map(|copies| cell.whole() == copies);
            (copies, (cell.whole() as u16 <= 2) | (cell.whole() == byte_marker))
        } else {
            let value = cell.value() as f32;
            let is_whole = (value == 0.0) | (value == 1.0) | (value == 2.0);
            let copies = [0.0, 1.0, 2.0].map(|copies: f32| (value - copies).abs() <= UNCERTAIN);
            (copies, is_whole | value.is_nan() | (value == marker as f32))
        };
        *code = MISSING + 2 * u8::from(none) + u8::from(one) - u8::from(two);
        exact &= is_exact;
    }
    exact
}
