use fearless_simd::Level;

use super::{Decode, Order, Rows};
use crate::{Result, ensure};

/// Copies of the first allele, by PLINK's two-bit code.
pub const DOSAGES: [f64; 4] = [2.0, f64::NAN, 1.0, 0.0];

/// The four dosages in each possible byte.
static QUARTETS: [[f64; 4]; 256] = {
    let mut table = [[0.0; 4]; 256];
    let mut at = 0;
    while at < 1024 {
        table[at / 4][at % 4] = DOSAGES[((at / 4) >> (at % 4 * 2)) & 3];
        at += 1;
    }
    table
};

/// The body of a PLINK .bed file: four people a byte, each variant starting on a new byte.
#[derive(Clone, Copy)]
pub struct Genotypes<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) shape: (usize, usize),
}

impl<'a> Genotypes<'a> {
    pub fn new(bytes: &'a [u8], shape: (usize, usize)) -> Result<Self> {
        ensure!(shape.0 > 0 && shape.1 > 0, "the matrix is empty");
        ensure!(
            shape.0.div_ceil(4).checked_mul(shape.1) == Some(bytes.len()),
            "{} bytes do not hold {} people by {} variants",
            bytes.len(),
            shape.0,
            shape.1
        );
        Ok(Self { bytes, shape })
    }

    #[inline(always)]
    pub(crate) fn stride(&self) -> usize {
        self.shape.0.div_ceil(4)
    }

    /// The bytes of one variant.
    #[inline(always)]
    pub(crate) fn line(&self, column: usize) -> &'a [u8] {
        &self.bytes[column * self.stride()..][..self.stride()]
    }
}

impl Decode for Genotypes<'_> {
    fn shape(&self) -> (usize, usize) {
        self.shape
    }

    fn order(&self) -> Order {
        Order::ColumnMajor
    }

    fn decode(&self, _: Level, rows: Rows, columns: &[i64], out: &mut [f64], stride: usize) {
        for (&column, out) in columns.iter().zip(out.chunks_mut(stride)) {
            let bytes = self.line(column as usize);
            let mut done = 0;
            if let Rows::Span { start, len } = rows
                && start % 4 == 0
            {
                for (out, &byte) in out[..len].as_chunks_mut().0.iter_mut().zip(&bytes[start / 4..])
                {
                    *out = QUARTETS[byte as usize];
                }
                done = len / 4 * 4;
            }
            for (out, row) in out[done..].iter_mut().zip(rows.part(done..rows.count()).iter()) {
                *out = QUARTETS[bytes[row / 4] as usize][row % 4];
            }
        }
    }
}
