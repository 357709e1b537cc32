//! From two-bit codes to a vector of their values.

use fearless_simd::prelude::*;

use crate::lanes::{Lanes, Real};

/// The values of the codes that start at bit `first` of `word`. `table` holds the four values
/// alone, and repeated across a vector.
#[inline(always)]
pub fn look_up<F: Real, S: Simd>(
    simd: S,
    table: &([F; 4], Lanes<F, S>),
    word: u32,
    first: u32,
) -> Lanes<F, S> {
    #[cfg(target_arch = "x86_64")]
    if let Some(values) = x86::look_up::<F, S>(simd, table.1, word, first) {
        return values;
    }
    Lanes::<F, S>::from_fn(
        simd,
        #[inline(always)]
        |lane| table.0[(word >> (first + 2 * lane as u32)) as usize & 3],
    )
}

/// The portable vectors permute bytes only, which takes three more steps than permuting lanes.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use fearless_simd::{kernel, prelude::*, u8x32, u8x64, u32x8, u32x16, u64x8};

    use crate::lanes::{Lanes, Real};

    #[inline(always)]
    pub fn look_up<F: Real, S: Simd>(
        simd: S,
        table: Lanes<F, S>,
        word: u32,
        first: u32,
    ) -> Option<Lanes<F, S>> {
        let (table, double) = (table.to_bytes(), size_of::<F>() == 8);
        let bytes = if let Some(token) = simd.level().as_avx512() {
            let values =
                wide(token, u8x64::from_slice(token, table.as_slice()).into(), word, first, double);
            SimdBase::from_slice(simd, u8x64::simd_from(token, values).as_slice())
        } else {
            let token = simd.level().as_avx2()?;
            let values = narrow(
                token,
                u8x32::from_slice(token, table.as_slice()).into(),
                word,
                first,
                double,
            );
            SimdBase::from_slice(simd, u8x32::simd_from(token, values).as_slice())
        };
        Some(Bytes::from_bytes(bytes))
    }

    kernel!(
        #[inline(always)]
        fn wide(token: Avx512, table: __m512i, word: u32, first: u32, double: bool) -> __m512i {
            let words = _mm512_set1_epi32(word.cast_signed());
            if double {
                let shifts = u64x8::from_fn(token, |lane| u64::from(first) + 2 * lane as u64);
                _mm512_permutexvar_epi64(_mm512_srlv_epi64(words, shifts.into()), table)
            } else {
                let shifts = u32x16::from_fn(token, |lane| first + 2 * lane as u32);
                _mm512_permutexvar_epi32(_mm512_srlv_epi32(words, shifts.into()), table)
            }
        }
    );

    kernel!(
        #[inline(always)]
        fn narrow(token: Avx2, table: __m256i, word: u32, first: u32, double: bool) -> __m256i {
            let words = u32x8::splat(token, word);
            let indices = if double {
                let codes = words >> u32x8::from_fn(token, |lane| first + lane as u32 / 2 * 2);
                (codes + codes) | u32x8::from_fn(token, |lane| lane as u32 % 2)
            } else {
                words >> u32x8::from_fn(token, |lane| first + 2 * lane as u32)
            };
            _mm256_permutevar8x32_epi32(table, indices.into())
        }
    );
}
