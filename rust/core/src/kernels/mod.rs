//! The passes over a matrix. Each writes into memory that the caller owns.

mod calls;
mod column_hashes;
pub mod columns;
mod look_up;
mod missing;
mod pack;
mod products;
mod row_hashes;
mod scores;

pub use calls::{Calls, calls};
pub use column_hashes::ColumnHashes;
pub use missing::{MissingCells, missing_grams};
pub use pack::{Outlier, PACKED_MISSING, PACKED_TOP, pack};
pub use products::{Markers, PADDED_PEOPLE};
pub use row_hashes::row_hashes;
pub use scores::{Coefficients, scores};

use crate::matrix::{Decode, Order, Rows, check_indices};
use crate::tile::{Runtime, ranges};
use crate::{Result, ensure};

/// Copies the chosen cells into `out`, one column after another.
pub fn take(
    runtime: &Runtime,
    matrix: &dyn Decode,
    rows: Rows,
    columns: &[i64],
    out: &mut [f64],
) -> Result<()> {
    check_indices(columns, matrix.shape().1, "column")?;
    ensure!(out.len() == rows.count() * columns.len(), "the output has the wrong size");
    if out.is_empty() {
        return Ok(());
    }
    if let [_] = columns {
        let tasks = ranges(rows.count(), 1 << 16).zip(out.chunks_mut(1 << 16));
        runtime.map(rows.count() * 8, tasks, |(band, out)| {
            matrix.decode(runtime.level, rows.part(band), columns, out, out.len())
        });
    } else {
        let width = if matrix.order() == Order::RowMajor { 16 } else { 4 };
        let cells = out.len() * 8;
        let tasks = columns.chunks(width).zip(out.chunks_mut(width * rows.count()));
        runtime.map(cells, tasks, |(columns, out)| {
            matrix.decode(runtime.level, rows, columns, out, rows.count())
        });
    }
    Ok(())
}
