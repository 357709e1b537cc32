//! A fold over two slices that the compiler vectorises.

/// Folds eight interleaved runs apart.
#[inline]
pub(super) fn fold_lanes(
    one: &[f64],
    other: &[f64],
    start: f64,
    step: impl Fn(f64, f64, f64) -> f64,
) -> [f64; 8] {
    let mut lanes = [start; 8];
    let ((octets, rest), (others, other_rest)) = (one.as_chunks::<8>(), other.as_chunks::<8>());
    for (octet, other) in octets.iter().zip(others) {
        lanes = std::array::from_fn(|at| step(lanes[at], octet[at], other[at]));
    }
    for ((lane, &a), &b) in lanes.iter_mut().zip(rest).zip(other_rest) {
        *lane = step(*lane, a, b);
    }
    lanes
}
