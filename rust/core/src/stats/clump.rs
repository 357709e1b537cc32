//! Clumping: a variant joins the strongest lead that it is linked to, or else becomes a lead.
//!
//! That is the result of taking leads in order of strength, as plink2 does. But a variant's fate
//! rests only on those that it is linked to, so stretches of the genome can be worked on apart. A
//! variant that is linked to a stronger one whose fate is open waits for the next stretch.

use super::linkage::Linkage;
use crate::tile::Runtime;
use crate::{Result, ensure};

/// In place of a variant's lead: it is yet to be found, or there is none.
pub const UNDECIDED: i64 = -1;
pub const NO_LEAD: i64 = -2;

/// Some variants, in the order of the genome.
pub struct Stretch<'a> {
    /// Variants are neighbours if their places differ by less than `window`.
    pub places: &'a [i64],
    pub window: i64,
    /// Each variant's own number, from 0 for the strongest. The first `candidates` may lead.
    pub ranks: &'a [i64],
    pub candidates: i64,
    /// The variants to decide. All their stronger neighbours that may lead must be in the stretch.
    pub asked: &'a [bool],
    /// Two variants are linked above this squared correlation, of haplotypes or else of genotypes.
    pub r2: f64,
    pub phased: bool,
}

/// Fills in `leads`, which has for each variant the rank of its lead, and for a lead its own.
pub fn clump(
    runtime: &Runtime,
    linkage: &dyn Linkage,
    stretch: &Stretch,
    leads: &mut [i64],
) -> Result<()> {
    let count = linkage.variants();
    ensure!(
        [stretch.places.len(), stretch.ranks.len(), stretch.asked.len(), leads.len()] == [count; 4],
        "each variant needs a place, a rank and a lead"
    );
    ensure!(stretch.places.is_sorted() && stretch.window > 0, "places must rise, in some window");
    // Threads take a part each. One more sweep decides those that waited on another part.
    for parts in [runtime.threads(), 1] {
        let open: Vec<_> =
            (0..count).filter(|&at| stretch.asked[at] && leads[at] == UNDECIDED).collect();
        let tasks = open.chunks(open.len().div_ceil(parts).max(1));
        let swept = runtime.map(open.len() << 14, tasks, |part| {
            (part, stretch.sweep(runtime, linkage, part.to_vec(), leads.to_vec()))
        });
        for (part, found) in swept {
            part.iter().for_each(|&at| leads[at] = found[at]);
        }
    }
    Ok(())
}

impl Stretch<'_> {
    fn sweep(
        &self,
        runtime: &Runtime,
        linkage: &dyn Linkage,
        mut part: Vec<usize>,
        mut leads: Vec<i64>,
    ) -> Vec<i64> {
        let &Self { places, window, ranks, candidates, .. } = self;
        // Rounding must not link two variants whose r2 is exactly the limit.
        let limit = self.r2 * (1.0 + 1e-12);
        let mut stronger = Vec::new();
        part.sort_unstable_by_key(|&at| ranks[at]);
        for at in part {
            let first = places.partition_point(|&place| places[at] - place >= window);
            let end = places.partition_point(|&place| place - places[at] < window);
            stronger.clear();
            stronger.extend((first..end).filter(|&other| {
                ranks[other] < ranks[at].min(candidates)
                    && [ranks[other], UNDECIDED].contains(&leads[other])
            }));
            stronger.sort_unstable_by_key(|&other| ranks[other]);
            let linked = stronger.iter().find(|&&other| {
                let pair = linkage.pair(runtime.level, at, other);
                (if self.phased { pair.haplotype_r2() } else { pair.genotype_r2() }) > limit
            });
            leads[at] = match linked {
                Some(&other) => leads[other],
                None if ranks[at] < candidates => ranks[at],
                None => NO_LEAD,
            };
        }
        leads
    }
}
