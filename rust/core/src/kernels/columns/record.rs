//! The sums of one column, and how they move to another centre.

use crate::{Result, ensure};

pub(super) const CENTRE: usize = 0;
pub(super) const COUNT: usize = 1;
pub(super) const SUM: usize = 2;
pub(super) const SQUARES: usize = 3;
pub(super) const LEAST: usize = 4;
pub(super) const GREATEST: usize = 5;
pub(super) const LINEAR: usize = 6;

/// With `u` a cell less the centre, and sums over the cells that are present, a record holds:
/// the centre, the count, `Σu`, `Σu²`, the least and greatest `u`; `Σuw` for each row vector `w`;
/// `Σw` for each; and `Σu²w` for the first `squared` of them.
///
/// Until [`Layout::finish`], the count and `Σw` are over the missing cells, which are fewer.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub vectors: usize,
    pub squared: usize,
}

impl Layout {
    #[inline(always)]
    pub fn width(self) -> usize {
        self.quadratic() + self.squared
    }

    #[inline(always)]
    pub(super) fn weight(self) -> usize {
        LINEAR + self.vectors
    }

    #[inline(always)]
    pub(super) fn quadratic(self) -> usize {
        LINEAR + 2 * self.vectors
    }

    #[inline(always)]
    pub(super) fn finish(
        self,
        record: &mut [f64],
        rows: usize,
        totals: &[f64],
        centre: Option<f64>,
    ) {
        record[COUNT] = rows as f64 - record[COUNT];
        for (weight, total) in record[self.weight()..].iter_mut().zip(totals) {
            *weight = total - *weight;
        }
        self.settle(record, centre);
    }

    /// Moves a record to `centre`, or else to its mean.
    #[inline(always)]
    fn settle(self, record: &mut [f64], centre: Option<f64>) {
        let step = match centre {
            Some(centre) => centre - record[CENTRE],
            None => record[SUM] / record[COUNT].max(1.0),
        };
        self.shift(record, step);
    }

    #[inline(always)]
    fn shift(self, record: &mut [f64], step: f64) {
        record[CENTRE] += step;
        record[SQUARES] += step * (step * record[COUNT] - 2.0 * record[SUM]);
        record[SUM] -= step * record[COUNT];
        record[LEAST] -= step;
        record[GREATEST] -= step;
        for vector in 0..self.vectors {
            let (linear, weight) = (record[LINEAR + vector], record[self.weight() + vector]);
            if vector < self.squared {
                record[self.quadratic() + vector] += step * (step * weight - 2.0 * linear);
            }
            record[LINEAR + vector] -= step * weight;
        }
    }

    pub(super) fn fold(self, records: &mut [f64], others: &mut [f64], centre: Option<&[f64]>) {
        let pairs = records.chunks_mut(self.width()).zip(others.chunks_mut(self.width()));
        for (column, (record, other)) in pairs.enumerate() {
            if record[COUNT] == 0.0 {
                record.copy_from_slice(other);
            } else if other[COUNT] > 0.0 {
                self.shift(other, record[CENTRE] - other[CENTRE]);
                record[LEAST] = record[LEAST].min(other[LEAST]);
                record[GREATEST] = record[GREATEST].max(other[GREATEST]);
                for slot in (COUNT..LEAST).chain(LINEAR..self.width()) {
                    record[slot] += other[slot];
                }
            }
            self.settle(record, centre.map(|centre| centre[column]));
        }
    }
}

/// Adds `others`, the records of further rows, to `records`, and centres them as a request would.
pub fn merge(
    layout: Layout,
    records: &mut [f64],
    others: &mut [f64],
    centre: Option<&[f64]>,
) -> Result<()> {
    let columns = centre.map_or(records.len() / layout.width(), <[f64]>::len);
    ensure!(
        layout.squared <= layout.vectors
            && records.len() == columns * layout.width()
            && others.len() == records.len(),
        "the records disagree in size"
    );
    layout.fold(records, others, centre);
    Ok(())
}

/// Turns the records of some columns into those of `offset + factor * column`.
pub fn rescale(layout: Layout, records: &mut [f64], offset: &[f64], factor: &[f64]) -> Result<()> {
    ensure!(
        offset.len() == factor.len() && records.len() == factor.len() * layout.width(),
        "each record needs an offset and a factor"
    );
    for ((record, offset), factor) in records.chunks_mut(layout.width()).zip(offset).zip(factor) {
        record[CENTRE] = offset + factor * record[CENTRE];
        record[SUM] *= factor;
        record[SQUARES] *= factor * factor;
        record[LEAST..layout.weight()].iter_mut().for_each(|sum| *sum *= factor);
        record[layout.quadratic()..].iter_mut().for_each(|sum| *sum *= factor * factor);
    }
    Ok(())
}
