//! Families of close relatives, by KING's robust kinship (Manichaikul and others, 2010).
//!
//! It needs no allele frequencies, so shared ancestry does not pass for kinship.

use fearless_simd::dispatch;

use crate::tile::{Runtime, ranges};
use crate::{Result, ensure};

/// The most variants that are compared. Their kinship has a standard error of about 0.02.
pub const KINSHIP_VARIANTS: usize = 2048;
const WORDS: usize = KINSHIP_VARIANTS / 64;
/// People who stay in the first-level cache while all the others stream past.
const BAND: usize = 32;

/// A bit for each variant at which a person has no copy of the allele, one, or two.
#[derive(Clone)]
#[repr(align(64))]
struct Person([[u64; WORDS]; 3]);

impl Person {
    /// The shared heterozygotes, less twice the opposite homozygotes.
    #[inline(always)]
    fn sharing(&self, other: &Self) -> i64 {
        let ([none, one, two], [others_none, others_one, others_two]) = (&self.0, &other.0);
        let mut sum = 0;
        for at in 0..WORDS {
            let opposite = none[at] & others_two[at] | two[at] & others_none[at];
            sum += i64::from((one[at] & others_one[at]).count_ones())
                - 2 * i64::from(opposite.count_ones());
        }
        sum
    }
}

/// Gives each person the least number among those joined to them by kinships above `least`.
///
/// `codes` has one variant after another, as a .bed does.
pub fn families(runtime: &Runtime, codes: &[u8], count: usize, least: f64) -> Result<Vec<i64>> {
    let stride = count.div_ceil(4);
    ensure!(
        count > 0 && codes.len().is_multiple_of(stride) && codes.len() <= stride * KINSHIP_VARIANTS,
        "kinship takes up to {KINSHIP_VARIANTS} variants, each with a call for every person"
    );
    let mut people = vec![Person([[0; WORDS]; 3]); count];
    runtime.map(
        codes.len() * 16,
        (0..).step_by(BAND).zip(people.chunks_mut(BAND)),
        |(first, band)| {
            for (variant, codes) in codes.chunks(stride).enumerate() {
                for (at, person) in (first..).zip(&mut *band) {
                    let code = codes[at / 4] >> (at % 4 * 2) & 3;
                    for (plane, own) in person.0.iter_mut().zip([3, 2, 0]) {
                        plane[variant / 64] |= u64::from(code == own) << (variant % 64);
                    }
                }
            }
        },
    );
    // Each person's heterozygotes count as far as the other has calls. With very few calls, chance
    // would pass so low a limit.
    let variants = (codes.len() / stride) as f64;
    let (limits, called): (Vec<_>, Vec<_>) = (people.iter())
        .map(|person| {
            let [none, one, two] =
                person.0.map(|plane| f64::from(plane.map(u64::count_ones).iter().sum::<u32>()));
            (least * one, ((none + one + two) / variants).max(0.5))
        })
        .unzip();
    let mut family: Vec<_> = (0..count).collect();
    // A wave bounds the memory of its pairs, of which clones or inbred lines make very many.
    for wave in ranges(count, 32 * BAND) {
        let bands =
            ranges(wave.len(), BAND).map(|band| wave.start + band.start..wave.start + band.end);
        let pairs = runtime.map(wave.len() * wave.end * WORDS, bands, |band| {
            let mut pairs = Vec::new();
            dispatch!(runtime.level, _ => {
                for other in 0..band.end {
                    for own in band.start.max(other + 1)..band.end {
                        let limit = limits[own] * called[other] + limits[other] * called[own];
                        if people[own].sharing(&people[other]) as f64 > limit {
                            pairs.push([own as u32, other as u32]);
                        }
                    }
                }
            });
            pairs
        });
        for pair in pairs.into_iter().flatten() {
            let [one, other] = pair.map(|person| head(&mut family, person as usize));
            family[one.max(other)] = one.min(other);
        }
    }
    Ok((0..count).map(|person| head(&mut family, person) as i64).collect())
}

/// Follows the links to the first person of a family, and halves the way for the next time.
fn head(family: &mut [usize], mut person: usize) -> usize {
    while family[person] != person {
        family[person] = family[family[person]];
        person = family[person];
    }
    person
}
