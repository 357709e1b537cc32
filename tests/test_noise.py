"""Seeded, except where a test states its false-alarm rate."""

import numpy as np
import pytest
from scipy import stats

from thresholdout import noise


def test_draws_are_laplace():
    draws = noise.laplace(2_000_000, 3.0, seed=1)
    assert stats.kstest(draws, stats.laplace(scale=3).cdf).pvalue > 0.01
    assert stats.binomtest(int((abs(draws) > 27).sum()), len(draws), np.exp(-9)).pvalue > 0.01
    assert abs(stats.pearsonr(draws[1:], draws[:-1]).statistic) < 0.003


def test_draws_fill_the_grid():
    points = noise.laplace(100_000, seed=2) * 2**32
    assert (points == np.round(points)).all()
    assert stats.chisquare(np.bincount(points.astype(np.int64) % 16)).pvalue > 0.01


@pytest.mark.parametrize("margin", [-6.5, -1.0, -0.3, 0.0, 0.3, 0.999, 2.0, 7.25])
def test_a_threshold_test_fires_as_often_as_a_draw_would(margin):
    fired = int(noise.exceeds(np.full(1_000_000, margin), seed=3).sum())
    assert stats.binomtest(fired, 1_000_000, stats.laplace.sf(margin)).pvalue > 0.001


def test_the_operating_system_keys_each_batch():
    """False alarm: 1e-6."""
    assert stats.kstest([noise.laplace(1)[0] for _ in range(5000)], "laplace").pvalue > 1e-6
