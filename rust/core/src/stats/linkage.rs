//! The squared correlation of two variants, over the people who have both.

use std::f64::consts::TAU;

use fearless_simd::{Level, dispatch, f64x8, prelude::*};

use crate::matrix::{Cell, DOSAGE_MISSING, DOSAGES, Genotypes};
use crate::tile::Runtime;

/// Sums over the people who have both variants.
#[derive(Default)]
pub struct Pair {
    people: f64,
    copies: [f64; 2],
    squares: [f64; 2],
    product: f64,
    /// The haplotypes that are known to have both alleles.
    coupled: f64,
    /// The double heterozygotes, whose haplotypes are unknown.
    mixed: f64,
}

/// Variants that can be compared.
pub trait Linkage: Sync {
    fn variants(&self) -> usize;

    fn pair(&self, level: Level, one: usize, other: usize) -> Pair;
}

impl Pair {
    /// Of the counts of alleles, as plink2's `--r2-unphased`. NaN if either is constant.
    pub fn genotype_r2(&self) -> f64 {
        let &Self { people, copies: [a, b], squares, product, .. } = self;
        (people * product - a * b).powi(2)
            / ((people * squares[0] - a * a) * (people * squares[1] - b * b))
    }

    /// Of the likeliest haplotype frequencies (Hill, 1974), as plink2's `--r2-phased`.
    pub fn haplotype_r2(&self) -> f64 {
        let haplotypes = 2.0 * self.people;
        let ([a, b], mixed) = (self.copies.map(|own| own / haplotypes), self.mixed / haplotypes);
        // The shares of the haplotypes that are known: with both alleles, each one, and neither.
        let both = self.coupled / haplotypes;
        let (first, second, neither) = (a - both - mixed, b - both - mixed, 1.0 - a - b + both);
        // With a share x of the double heterozygotes in coupling, the likelihood turns at a cubic's roots.
        let (coupled, repelled) = (both + neither, first + second);
        let roots = cubic_roots(
            (coupled - repelled - 3.0 * mixed) / 2.0,
            (both * neither + first * second + mixed * (repelled - coupled + mixed)) / 2.0,
            -mixed * both * neither / 2.0,
        );
        let [least, most] = roots.map(|root| root.clamp(0.0, mixed));
        let log_likelihood = |x: f64| {
            let term =
                |share: f64, chance: f64| if share > 1e-12 { share * chance.ln() } else { 0.0 };
            let y = mixed - x;
            term(both, both + x)
                + term(neither, neither + x)
                + term(first, first + y)
                + term(second, second + y)
                + term(mixed, (both + x) * (neither + x) + (first + y) * (second + y))
        };
        let x =
            if least < most && log_likelihood(most) > log_likelihood(least) { most } else { least };
        let variances = a * (1.0 - a) * b * (1.0 - b);
        if variances > 0.0 { (both + x - a * b).powi(2) / variances } else { f64::NAN }
    }
}

/// The least and the greatest real root of `x³ + a x² + b x + c`, by Viète's and Cardano's formulas.
fn cubic_roots(a: f64, b: f64, c: f64) -> [f64; 2] {
    let (q, r) = ((a * a - 3.0 * b) / 9.0, (2.0 * a.powi(3) - 9.0 * a * b + 27.0 * c) / 54.0);
    // Rounding must not lose a double root.
    if q > 0.0 && r * r <= q.powi(3) * (1.0 + 1e-9) {
        let angle = (r / q.powf(1.5)).clamp(-1.0, 1.0).acos();
        return [angle, angle + TAU].map(|angle| -2.0 * q.sqrt() * (angle / 3.0).cos() - a / 3.0);
    }
    let part = -(r.abs() + (r * r - q.powi(3)).sqrt()).cbrt().copysign(r);
    [part + if part == 0.0 { 0.0 } else { q / part } - a / 3.0; 2]
}

/// Hard calls, which are compared by counting bits.
pub struct HardCalls<'a> {
    genotypes: Genotypes<'a>,
    /// For each variant, how many codes have any bits, the low one, the high one and both.
    margins: Vec<[u64; 4]>,
}

/// The low and the high bits of 64 codes. People change places, but alike in every variant.
#[inline(always)]
fn planes(one: u64, other: u64) -> [u64; 3] {
    const LOW: u64 = 0x5555_5555_5555_5555;
    let (low, high) = (one & LOW | other << 1 & !LOW, one >> 1 & LOW | other & !LOW);
    [low, high, low & high]
}

/// For each plane of one variant and each of another, the people in both.
#[inline(always)]
fn overlaps(one: &[u8], other: &[u8], people: usize) -> [[u64; 3]; 3] {
    let mut counts = [[0; 3]; 3];
    let mut add = |one: [u64; 3], other: [u64; 3]| {
        for (counts, one) in counts.iter_mut().zip(one) {
            for (count, other) in counts.iter_mut().zip(other) {
                *count += u64::from((one & other).count_ones());
            }
        }
    };
    // Each word of the first half goes with one of the second, so that vectors load without gaps.
    let half = people / 64;
    let [(a, b), (c, d)] = [one, other].map(|own| own.as_chunks().0[..2 * half].split_at(half));
    let word = u64::from_le_bytes;
    for (((&a, &b), &c), &d) in a.iter().zip(b).zip(c).zip(d) {
        add(planes(word(a), word(b)), planes(word(c), word(d)));
    }
    let [one, other] = [one, other].map(|own| {
        let rest = own[16 * half..].iter().rfold(0, |rest, &byte| rest << 8 | u128::from(byte));
        let rest = rest & ((1 << (people % 64 * 2)) - 1);
        planes(rest as u64, (rest >> 64) as u64)
    });
    add(one, other);
    counts
}

impl<'a> HardCalls<'a> {
    pub fn new(runtime: &Runtime, genotypes: Genotypes<'a>) -> Self {
        let (people, variants) = genotypes.shape;
        let parts = genotypes.bytes.chunks(256 * genotypes.stride());
        let margins = runtime.map(people * variants, parts, |part| {
            let margins = part.chunks(genotypes.stride()).map(|own| {
                let counts = dispatch!(runtime.level, _ => overlaps(own, own, people));
                [people as u64, counts[0][0], counts[1][1], counts[2][2]]
            });
            margins.collect::<Vec<_>>()
        });
        Self { genotypes, margins: margins.concat() }
    }
}

/// From the counts of any bits, the low one, the high one and both, to those of each code.
fn by_code([all, low, high, both]: [f64; 4]) -> [f64; 4] {
    [all - low - high + both, low - both, high - both, both]
}

impl Linkage for HardCalls<'_> {
    fn variants(&self) -> usize {
        self.margins.len()
    }

    fn pair(&self, level: Level, one: usize, other: usize) -> Pair {
        let (stride, people) = (self.genotypes.stride(), self.genotypes.shape.0);
        let [first, second] = [one, other].map(|at| &self.genotypes.bytes[at * stride..][..stride]);
        let inner = dispatch!(level, _ => overlaps(first, second, people));
        let lines: [_; 4] = std::array::from_fn(|plane| {
            let line = plane.checked_sub(1).map_or(self.margins[other], |at| {
                [self.margins[one][plane], inner[at][0], inner[at][1], inner[at][2]]
            });
            by_code(line.map(|count| count as f64))
        });
        let mut pair = Pair::default();
        for across in [0, 2, 3] {
            let counts = by_code(lines.map(|line| line[across]));
            for down in [0, 2, 3] {
                let (count, a, b) = (counts[down], DOSAGES[down], DOSAGES[across]);
                pair.people += count;
                pair.copies = [pair.copies[0] + count * a, pair.copies[1] + count * b];
                pair.squares = [pair.squares[0] + count * a * a, pair.squares[1] + count * b * b];
                pair.product += count * a * b;
                pair.coupled += count * (a + b - 2.0).max(0.0);
                pair.mixed += count * f64::from(a == 1.0 && b == 1.0);
            }
        }
        pair
    }
}

/// Dosages, one variant after another.
pub struct Dosages<'a> {
    pub cells: &'a [u16],
    pub people: usize,
}

impl Linkage for Dosages<'_> {
    fn variants(&self) -> usize {
        self.cells.len() / self.people.max(1)
    }

    fn pair(&self, level: Level, one: usize, other: usize) -> Pair {
        let [one, other] = [one, other].map(|at| &self.cells[at * self.people..][..self.people]);
        dispatch!(level, simd => dosage_pair(simd, one, other))
    }
}

#[inline(always)]
fn dosage_pair<S: Simd>(simd: S, one: &[u16], other: &[u16]) -> Pair {
    let (zero, unit) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 1.0));
    let ((ones, one_rest), (others, other_rest)) = (one.as_chunks::<8>(), other.as_chunks::<8>());
    let [one_rest, other_rest]: [[u16; 8]; 2] = [one_rest, other_rest]
        .map(|rest| std::array::from_fn(|at| *rest.get(at).unwrap_or(&DOSAGE_MISSING)));
    let mut sums = [zero; 8];
    for at in 0..=ones.len() {
        let (a, b) = (ones.get(at).unwrap_or(&one_rest), others.get(at).unwrap_or(&other_rest));
        let a = f64x8::from_fn(simd, |lane| a[lane].value());
        let b = f64x8::from_fn(simd, |lane| b[lane].value());
        let gone = a.max(b).simd_eq(DOSAGE_MISSING.value());
        let (a, b) = (gone.select(zero, a), gone.select(zero, b));
        // As in plink2, a dosage is a heterozygote to the extent that it lies near 1.
        let (coupled, mixed) =
            ((a + b - 2.0).max(zero), unit - (a - unit).abs().max((b - unit).abs()));
        let terms = [gone.select(zero, unit), a, b, a * a, b * b, a * b, coupled, mixed];
        for (sum, term) in sums.iter_mut().zip(terms) {
            *sum += term;
        }
    }
    let [people, a, b, aa, bb, product, coupled, mixed] = sums.map(|sum| sum.reduce_sum());
    Pair { people, copies: [a, b], squares: [aa, bb], product, coupled, mixed }
}
