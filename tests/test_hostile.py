"""Analysts who try to overfit the holdout. All runs are seeded."""

import numpy as np
import pytest

from simulations import ANALYSTS, Ours, Paper, Plain, attack


@pytest.mark.parametrize("analyst", ANALYSTS)
def test_intervals_hold_where_a_plain_holdout_fails(analyst):
    error, _, held = attack(analyst, Plain, seed=0)
    assert error > 0.1
    assert not held
    for mechanism in (Paper, Ours):
        assert np.all([attack(analyst, mechanism, seed)[2] for seed in range(3)])
