"""Solves, spectra and eigenvectors of a symmetric matrix that is known only by its products.

SciPy's versions take one vector at a time. A product with a few dozen costs little more than with
one, so these work on many at once. Arrays have a line for each vector.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..support.arrays import Floats, Indices
from ..support.progress import report

# Given some vectors and their places among all that were first given, returns their products.
Product = Callable[[Floats, Indices], Floats]
# Ordinary solves take 5 to 50 steps.
MOST_STEPS = 1000
# Vectors in a block of the search for eigenvectors, at least; and the most blocks.
BLOCK, MOST_BLOCKS = 24, 30
# That search ends once no eigenvalue moves by this share in a step.
SETTLED = 1e-4
# What is left of a vector below this share is the rounding of products in f32.
ROUNDING = 1e-5


def solve(product: Product, targets: Floats, tolerance: float) -> Floats:
    """Solve a positive definite system for each target, by conjugate gradients.

    Each stops when its residual is `tolerance` of its target, whichever others are solved with it.
    """
    solutions, residuals, directions = np.zeros_like(targets), targets.copy(), targets.copy()
    sizes = np.vecdot(residuals, residuals)
    goals = tolerance**2 * sizes
    for step in range(MOST_STEPS):
        if not len(own := np.flatnonzero(~(sizes <= goals))):
            return solutions
        direction = directions[own]
        moved = product(direction, own)
        length = (sizes[own] / np.vecdot(direction, moved))[:, None]
        solutions[own] += length * direction
        residuals[own] = left = residuals[own] - length * moved
        before, sizes[own] = sizes[own], np.vecdot(left, left)
        directions[own] = left + (sizes[own] / before)[:, None] * direction
        report(step)
    raise ValueError(
        f"the mixed model did not converge in {MOST_STEPS:,} steps, and nothing was spent; remove "
        "duplicated people, or pass mixed=False"
    )


class Spectra(NamedTuple):
    """For each vector v, nodes and weights such that `v' f(A) v` is near `weights @ f(nodes)`."""

    nodes: Floats
    weights: Floats

    @staticmethod
    def of(product: Product, vectors: Floats, steps: int) -> "Spectra":
        """Apply Lanczos quadrature (Golub and Meurant, 2010) to a matrix with no negative root."""
        sizes, everyone = np.vecdot(vectors, vectors), np.arange(len(vectors))
        current, earlier = vectors / np.sqrt(sizes)[:, None], np.zeros_like(vectors)
        bands, link = np.zeros((len(vectors), steps + 1, steps + 1)), np.zeros(len(vectors))
        for step in range(steps):
            moved = product(current, everyone) - link[:, None] * earlier
            bands[:, step, step] = np.vecdot(moved, current)
            moved -= bands[:, step, step, None] * current
            link = np.sqrt(np.vecdot(moved, moved))
            # With few people, the space runs out.
            link[link <= ROUNDING * bands[:, 0, 0]] = 0
            bands[:, step + 1, step] = link
            current, earlier = moved / np.where(link > 0, link, np.inf)[:, None], current
            report(step)
        nodes, directions = np.linalg.eigh(bands[:, :-1, :-1])
        return Spectra(np.maximum(nodes, 0), sizes[:, None] * directions[:, 0] ** 2)


def probes(count: int, length: int) -> Floats:
    """Return fixed random signs v, for which `v' A v` estimates the trace (Hutchinson, 1989)."""
    return np.random.default_rng(0).choice([-1.0, 1.0], (count, length))


def eigenvectors(
    product: Callable[[Floats], Floats], length: int, count: int
) -> tuple[Floats, Spectra]:
    """Return the leading eigenvectors, and weights for the mean over all the other eigenvalues.

    It is block Lanczos with full orthogonalisation, whose first block serves as the probes.
    """
    width = max(BLOCK, 2 * count)
    if length <= width * MOST_BLOCKS:
        roots, directions = np.linalg.eigh(product(np.eye(length)))
        return directions.T[::-1][:count], Spectra(
            roots[:-count], np.full(length - count, 1 / length)
        )
    basis, reduced = np.empty((0, length)), np.zeros((width * MOST_BLOCKS,) * 2)
    block, values = probes(width, length), np.zeros(count)
    for step in range(MOST_BLOCKS):
        for _ in range(2):  # Once is not enough where the block lies almost within the basis.
            block = np.linalg.qr((block - block @ basis.T @ basis).T)[0].T
        basis = np.vstack([basis, block])
        block, size = product(block), len(basis)
        reduced[size - width : size, :size] = block @ basis.T
        before, (roots, directions) = values, np.linalg.eigh(reduced[:size, :size])
        values = roots[::-1][:count]
        if (np.abs(values - before) <= SETTLED * values + ROUNDING * values[0]).all():
            break
        report(step)
    rest = Spectra(roots[:-count], np.mean(directions[:width, :-count] ** 2, axis=0))
    return directions.T[::-1][:count] @ basis, rest
