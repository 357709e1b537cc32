//! Hashing and matching of ids and other labels, as NumPy holds them.

use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use crate::tile::Runtime;
use crate::{Result, ensure};

/// Rows of code points, each padded with zeros to one width.
#[derive(Clone, Copy)]
pub struct Labels<'a> {
    points: &'a [u32],
    width: usize,
}

impl<'a> Labels<'a> {
    pub fn new(points: &'a [u32], width: usize) -> Result<Self> {
        ensure!(
            width > 0 && points.len().is_multiple_of(width),
            "the labels are not of that width"
        );
        Ok(Self { points, width })
    }

    /// The keyed xxh3 of each label's UTF-8.
    pub fn hashes(self, runtime: &Runtime, key: u64) -> Vec<u64> {
        self.map(runtime, |bytes| xxh3_64_with_seed(bytes, key))
    }

    /// Where each of `wanted` first stands among these, or -1.
    ///
    /// It merges sorted hashes of 128 bits, since a table of a million labels would miss the cache
    /// on every search.
    pub fn positions(self, runtime: &Runtime, wanted: Labels) -> Vec<i64> {
        let hashed = [self, wanted].map(|labels| labels.map(runtime, xxh3_128));
        let sorted = runtime.map(self.points.len(), hashed, |hashes| {
            let mut pairs: Vec<_> = hashes.into_iter().zip(0..).collect();
            pairs.sort_unstable();
            pairs
        });
        let (mut known, mut places) = (sorted[0].iter().peekable(), vec![-1; sorted[1].len()]);
        for &(hash, row) in &sorted[1] {
            while known.next_if(|own| own.0 < hash).is_some() {}
            places[row] = known.peek().filter(|own| own.0 == hash).map_or(-1, |own| own.1 as i64);
        }
        places
    }

    /// Maps the UTF-8 of each label.
    fn map<R: Send>(self, runtime: &Runtime, work: impl Fn(&[u8]) -> R + Sync) -> Vec<R> {
        let bands = self.points.chunks(self.width << 14);
        let bands = runtime.map(self.points.len(), bands, |band| {
            let mut bytes = Vec::new();
            let each = band.chunks(self.width).map(|label| {
                let length = label.iter().rposition(|&point| point != 0).map_or(0, |at| at + 1);
                bytes.clear();
                label[..length].iter().for_each(|&point| push_utf8(point, &mut bytes));
                work(&bytes)
            });
            each.collect::<Vec<_>>()
        });
        bands.into_iter().flatten().collect()
    }
}

/// Python's text may hold lone surrogates, which take three bytes as their neighbours do.
fn push_utf8(point: u32, bytes: &mut Vec<u8>) {
    let trailing = |shift: u32| 0x80 | (point >> shift & 0x3f) as u8;
    match char::from_u32(point) {
        Some(letter) if letter.is_ascii() => bytes.push(point as u8),
        Some(letter) => bytes.extend(letter.encode_utf8(&mut [0; 4]).as_bytes()),
        None => bytes.extend([0xed, trailing(6), trailing(0)]),
    }
}
