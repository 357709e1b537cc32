"""The same jobs in NumPy and Numba, written to be fast, and the data to run them on."""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from numpy.testing import assert_allclose
from scipy import special

rng = np.random.default_rng(0)


def normal(rows, columns, dtype=np.float32, order="C"):
    X = np.empty((rows, columns), dtype, order)
    parts = np.array_split(X.reshape(-1, order="A"), 8)
    with ThreadPoolExecutor() as threads:
        list(
            threads.map(
                lambda own, out: own.standard_normal(out=out, dtype=dtype), rng.spawn(8), parts
            )
        )
    return X


def close(ours, theirs):
    assert_allclose(ours, theirs, rtol=2e-3, atol=2e-3)


def same_answers(ours, theirs):
    """Two guards echo the same guesses, but for a few that pass one noisy threshold alone."""
    apart = np.atleast_1d(~np.isclose(ours, theirs, rtol=1e-4, atol=2e-5))
    assert apart.sum() <= (len(apart) > 1) * (4 + len(apart) // 1000)


def t_of_r(r, rows):
    return r * np.sqrt((rows - 2) / (1 - r * r))


def t_of_sums(total, squares, product, rows):
    return t_of_r(product / np.sqrt((squares - total * total / rows) * rows), rows)


def standard(y, dtype):
    return ((y - y.mean()) / y.std()).astype(dtype)


def numpy_t(X, y):
    """Three passes with no copy."""
    total, product = np.ones(len(y), X.dtype) @ X, standard(y, X.dtype) @ X
    return t_of_sums(total, np.einsum("ij,ij->j", X, X), product, len(y))


def by_blocks(X, height, width):
    """Blocks with their rows and columns."""
    for column in range(0, X.shape[1], width):
        for row in range(0, len(X), height):
            at = slice(row, row + height), slice(column, column + width)
            yield X[at], *at


def blocked_product(X, y):
    """Converts into one buffer, in the fastest of the block shapes that were tried."""
    product, y = np.zeros(X.shape[1], np.float32), y.astype(np.float32)
    buffer = np.empty_like(X[:8] if X.flags.c_contiguous else X[:, :200], np.float32)
    for block, rows, columns in by_blocks(X, *buffer.shape):
        buffer[...] = block
        product[columns] += y[rows] @ buffer
    return product


def numpy_sums(X, y, low=None, high=None):
    """What `Correlations` needs of one matrix: with bounds, of the holdout."""
    if low is not None:
        X = np.clip(X, low, high)
    vectors, squares = np.array([np.ones_like(y), y, y * y]), X * X
    extremes = np.array([X.min(0), X.max(0)]) if low is None else 0
    return np.vstack([vectors @ X, vectors[::2] @ squares]), extremes


def blocked_sums(X, y, low=None, high=None):
    cells = 1 << 18  # The fastest of the sizes that were tried.
    width = min(X.shape[1], cells // 64) if X.flags.c_contiguous else max(cells // len(X), 8)
    shape = cells // width, width
    sums, extremes = np.zeros((5, X.shape[1]), X.dtype), np.zeros((2, X.shape[1]), X.dtype)
    for block, rows, columns in by_blocks(X, *shape):
        more, ends = numpy_sums(
            block, y[rows], *([] if low is None else [low[columns], high[columns]])
        )
        sums[:, columns] += more
        if low is None:
            extremes[0, columns], extremes[1, columns] = (
                np.minimum(extremes[0, columns], ends[0]),
                np.maximum(extremes[1, columns], ends[1]),
            )
    return sums, extremes


@numba.njit(parallel=True, fastmath=True)
def _numba_sums(X, y, ends, clip):
    """Four rows at a time, in strips whose sums stay in cache."""
    sums = np.zeros((5, X.shape[1]), X.dtype)
    strips = 16
    for strip in numba.prange(strips):
        a, b = strip * X.shape[1] // strips, (strip + 1) * X.shape[1] // strips
        s0, s1, s2, s3, s4 = sums[0, a:b], sums[1, a:b], sums[2, a:b], sums[3, a:b], sums[4, a:b]
        low, high = ends[0, a:b], ends[1, a:b]
        for i in range(0, len(y), 4):
            r0, r1, r2, r3 = X[i, a:b], X[i + 1, a:b], X[i + 2, a:b], X[i + 3, a:b]
            y0, y1, y2, y3 = y[i], y[i + 1], y[i + 2], y[i + 3]
            for j in range(b - a):
                p, q, r, s, least, most = r0[j], r1[j], r2[j], r3[j], low[j], high[j]
                if clip:
                    p, q = min(max(p, least), most), min(max(q, least), most)
                    r, s = min(max(r, least), most), min(max(s, least), most)
                else:
                    low[j], high[j] = min(least, p, q, r, s), max(most, p, q, r, s)
                s0[j] += p + q + r + s
                s3[j] += p * p + q * q + r * r + s * s
                p, q, r, s = p * y0, q * y1, r * y2, s * y3
                s1[j] += p + q + r + s
                s2[j] += p * y0 + q * y1 + r * y2 + s * y3
                s4[j] += p * p + q * q + r * r + s * s
    return sums


def numba_sums(X, y, low=None, high=None):
    ends = np.zeros((2, X.shape[1]), X.dtype) if low is None else np.array([low, high])
    return _numba_sums(X, y, ends, low is not None), ends


def guarded_correlations(sums_of, X, y, held_X, held_y):
    """Thresholdout on every correlation, with unsafe noise and no intervals."""
    y, held_y = standard(y, X.dtype), ((held_y - y.mean()) / y.std()).astype(X.dtype)
    held_y = np.clip(held_y, y.min(), y.max())
    sums, (low, high) = sums_of(X, y)
    held, _ = sums_of(held_X, held_y, low, high)
    mean = sums[0] / len(y)
    variance = sums[3] / len(y) - mean**2
    guess = sums[1] / len(y) / np.sqrt(variance)
    value = (held[1] - mean * held_y.sum()) / len(held_y) / np.sqrt(variance)
    square = (sums[4] - 2 * mean * sums[2]) / len(y) + mean**2
    return thresholdout(guess, value, np.sqrt(np.maximum(square / variance - guess**2, 1)), len(y))


def thresholdout(guess, value, deviation, rows):
    error, size = deviation / rows**0.5, np.shape(guess) or None
    threshold = 2**0.5 * error * max(2, -special.ndtri(0.5 / np.size(guess)))
    overfit = abs(value - guess) > threshold + 0.1 * error * rng.laplace(size=size)
    return np.where(overfit, value + 0.1 * error * rng.laplace(size=size), guess)


def guarded_rows(trained, held):
    return thresholdout(trained.mean(0), held.mean(0), trained.std(0), len(held))


def forward(products, column, raw, y, steps):
    """Forward selection with one product a step. `products(v)` is of every candidate with v."""
    basis = [np.full(len(y), len(y) ** -0.5, y.dtype)]
    residuals = y - y.mean()
    spread, inner, chosen = raw - products(basis[0]) ** 2, products(residuals), []
    floor = 1e-5 * raw + 1e-20
    for _ in range(steps):
        chosen.append(int((inner * inner / np.maximum(spread, floor)).argmax()))
        z, earlier = column(chosen[-1]), np.array(basis)
        z = z - (earlier @ z) @ earlier
        basis.append(z / np.linalg.norm(z))
        product = products(basis[-1])
        inner -= (basis[-1] @ residuals) * product
        spread -= product * product
    return chosen


def forward_columns(X, y, steps):
    chosen = forward(
        lambda v: v @ X, lambda at: X[:, at], np.einsum("ij,ij->j", X, X), y.astype(X.dtype), steps
    )
    return [f"x{at}" for at in chosen]


def forward_pairs(X, y, steps):
    """A column of ones makes the columns themselves products too."""
    X = np.column_stack([np.ones(len(X), X.dtype), X])
    width, squares = X.shape[1], X * X
    raw = squares.T @ squares
    raw[np.tril_indices(width)] = 1e30

    def column(at):
        return X[:, at // width] * X[:, at % width]

    chosen = forward(
        lambda v: ((X.T * v) @ X).ravel(), column, raw.ravel(), y.astype(X.dtype), steps
    )
    return [" * ".join(f"x{at - 1}" for at in divmod(pair, width) if at) for pair in chosen]
