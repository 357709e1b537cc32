//! Exact Laplace noise, from ChaCha20.
//!
//! Noise made from the logarithm of a float leaks through which doubles can appear. Here every
//! step is in integers, on a grid of [`GRID`] points to one noise scale. The samplers follow
//! Canonne, Kamath and Steinke, "The Discrete Gaussian for Differential Privacy" (2020).

use chacha20::ChaCha20Rng;
use chacha20::rand_core::{Rng, SeedableRng};

use crate::{Error, Result};

/// Grid points in one noise scale.
pub const GRID: f64 = (1_u64 << 32) as f64;

/// `floor(2^63 exp(-k))`, which is zero from k = 44 on.
const HALF_EXPONENTIALS: [u64; 45] = [
    9223372036854775808,
    3393088950634442637,
    1248247667004394399,
    459204654181133234,
    168931951563480718,
    62146591937174448,
    22862453512557399,
    8410626622007694,
    3094096621605846,
    1138254536086806,
    418740442646473,
    154046000036667,
    56670356408185,
    20847859046429,
    7669498735621,
    2821450908925,
    1037953783668,
    381841857897,
    140471769299,
    51676675990,
    19010786684,
    6993677581,
    2572830200,
    946491336,
    348194703,
    128093673,
    47123028,
    17335593,
    6377408,
    2346117,
    863088,
    317512,
    116806,
    42970,
    15808,
    5815,
    2139,
    787,
    289,
    106,
    39,
    14,
    5,
    1,
    0,
];

/// A generator for one batch. It is never stored, so a fork or a pickle has nothing to replay.
pub struct Noise(ChaCha20Rng);

impl Noise {
    /// Keyed by the operating system, or for tests by a seed. Each `round` has its own stream.
    pub fn new(seed: Option<u64>, round: u64) -> Result<Self> {
        let mut key = [0; 32];
        match seed {
            Some(seed) => key[..8].copy_from_slice(&seed.to_le_bytes()),
            None => getrandom::fill(&mut key).map_err(|error| Error::System(error.to_string()))?,
        }
        let mut generator = ChaCha20Rng::from_seed(key);
        generator.set_stream(round);
        Ok(Self(generator))
    }

    /// Contract: returns `k` with probability proportional to `exp(-|k| / GRID)`.
    pub fn laplace(&mut self) -> i64 {
        loop {
            let fraction = self.0.next_u32();
            if !self.exponential_coin(fraction.into()) {
                continue;
            }
            let mut size = i64::from(fraction);
            while self.exponential_coin(1 << 32) {
                size += 1 << 32;
            }
            let negative = self.0.next_u32() & 1 == 1;
            if !(negative && size == 0) {
                return if negative { -size } else { size };
            }
        }
    }

    /// Contract: true with the probability that Laplace noise of scale `GRID` exceeds `margin`,
    /// to within 2^-64. The noise itself is never needed, so one coin decides.
    #[inline]
    pub fn exceeds(&mut self, margin: i64) -> bool {
        let distance = margin.unsigned_abs();
        let limit = HALF_EXPONENTIALS[(distance >> 32).min(44) as usize];
        let heads = self.below(limit) && self.exponential_coin(distance & 0xffff_ffff);
        heads == (margin >= 0)
    }

    /// A uniform shuffle of `0..count`, by Fisher and Yates. It needs no exactness, as any order
    /// that ignores the data is sound.
    pub fn shuffled(&mut self, count: usize) -> Vec<i64> {
        let mut order: Vec<i64> = (0..count as i64).collect();
        for last in 1..count {
            let other = (u128::from(self.0.next_u64()) * (last as u128 + 1)) >> 64;
            order.swap(last, other as usize);
        }
        order
    }

    /// Whether 64 random bits are below `limit`. The first 32 nearly always settle it.
    #[inline]
    fn below(&mut self, limit: u64) -> bool {
        let (first, high) = (self.0.next_u32(), (limit >> 32) as u32);
        first < high || (first == high && self.0.next_u32() < limit as u32)
    }

    /// True with probability `exp(-fraction / GRID)`, for `fraction <= GRID`.
    fn exponential_coin(&mut self, fraction: u64) -> bool {
        let mut term = 1;
        while u64::from(self.0.next_u32()) < fraction && self.one_in(term) {
            term += 1;
        }
        term % 2 == 1
    }

    fn one_in(&mut self, outcomes: u32) -> bool {
        if outcomes == 1 {
            return true;
        }
        let mask = outcomes.next_power_of_two() - 1;
        loop {
            let draw = self.0.next_u32() & mask;
            if draw < outcomes {
                return draw == 0;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `2^120 exp(-k)` by repeated use of the series, far finer than the table.
    #[test]
    fn the_table_is_exact() {
        let mut value = 1_u128 << 120;
        for entry in HALF_EXPONENTIALS {
            assert_eq!(u128::from(entry), value >> 57);
            let (mut term, mut sum) = (value, value);
            for order in 1..40 {
                term /= order;
                sum = if order % 2 == 1 { sum - term } else { sum + term };
            }
            value = sum;
        }
    }

    #[test]
    fn rounds_and_keys_give_different_noise() {
        let draw = |seed, round| Noise::new(seed, round).unwrap().laplace();
        assert_eq!(draw(Some(1), 1), draw(Some(1), 1));
        assert_ne!(draw(Some(1), 1), draw(Some(1), 2));
        // False alarm: 6e-11.
        assert_ne!(draw(None, 1), draw(None, 1));
    }
}
