//! The vector arithmetic that the kernels share.
//!
//! Everything here must inline: a helper that does not loses the caller's CPU features.

use fearless_simd::prelude::*;

use crate::matrix::Cell;

/// The widest vector of `F` that instruction set `S` has.
pub type Lanes<F, S> = <F as SimdFloatElement>::Native<S>;

/// The most lanes that any vector of floats has.
pub const MAX_LANES: usize = 16;

/// A number that a kernel holds the entries of a row vector in.
pub trait Weight: Copy + Default + Send + Sync {
    fn of(value: f64) -> Self;
}

macro_rules! weights {
    ($($number:ty),+) => {$(
        impl Weight for $number {
            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }
        }
    )+};
}
weights!(f32, f64, i16);

/// A float that sums are taken in.
pub trait Real: Weight + SimdFloatElement + Into<f64> {}
impl Real for f32 {}
impl Real for f64 {}

#[inline(always)]
pub fn splat<F: Real, S: Simd>(simd: S, value: f64) -> Lanes<F, S> {
    Lanes::<F, S>::splat(simd, F::of(value))
}

/// The first vector's worth of `cells`, as floats.
#[inline(always)]
pub fn load<F: Real, S: Simd, T: Cell>(simd: S, cells: &[T]) -> Lanes<F, S> {
    let lanes = Lanes::<F, S>::LEN;
    let mut floats = [F::default(); MAX_LANES];
    for (float, cell) in floats[..lanes].iter_mut().zip(&cells[..lanes]) {
        *float = F::of(cell.value());
    }
    Lanes::<F, S>::from_slice(simd, &floats[..lanes])
}

/// Asks for the cache line of `cells[at]` ahead of its use. `at` may be out of bounds.
#[inline(always)]
pub fn prefetch<T>(cells: &[T], at: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and a prefetch neither faults nor reads at any address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(cells.as_ptr().wrapping_add(at).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (cells, at);
}

/// The bytes in a cache line.
pub const LINE: usize = 64;

/// Asks for every cache line of the `len` cells from `at` on.
#[inline(always)]
pub fn prefetch_run<T>(cells: &[T], at: usize, len: usize) {
    for line in 0..len * size_of::<T>() / LINE {
        prefetch(cells, at + line * LINE / size_of::<T>());
    }
}
