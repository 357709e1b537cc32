"""Stated levels hold where the classical test's assumptions fail, and real effects are still found.

Run as a script, with the number of runs, it prints the table of docs/screening.md.
"""

import sys
from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import thresholdout as th
from helpers import filled

ROWS, COLUMNS = 2000, 100


class Study(NamedTuple):
    """Columns that have no effect on the mean of `y`."""

    X: np.ndarray
    y: np.ndarray
    covariates: np.ndarray | None = None
    groups: np.ndarray | None = None

    def data(self):
        return th.Dataset(self.X, self.y, covariates=self.covariates, groups=self.groups)


def calls(rng, frequency):
    return rng.binomial(2, np.reshape(frequency, (-1, 1)), (ROWS, COLUMNS)).astype(float)


def ordinary(rng):
    age = rng.normal(size=ROWS)
    return Study(calls(rng, 0.3), age + rng.normal(size=ROWS), age)


def calls_fail_in_cases(rng):
    north = rng.random(ROWS) < 0.4
    X, y = calls(rng, 0.1 + 0.6 * north), rng.random(ROWS) < 0.1 + 0.5 * north
    X[rng.random(X.shape) < 0.4 * y[:, None]] = np.nan
    return Study(X, y, north)


def calls_fail_at_high_values(rng):
    north = rng.random(ROWS) < 0.4
    X, y = calls(rng, 0.1 + 0.6 * north), 2 * north + rng.normal(size=ROWS)
    X[rng.random(X.shape) < 0.5 * (y[:, None] > 1)] = np.nan
    return Study(X, y, north)


def _families(rng, family):
    X = rng.normal(size=(ROWS, COLUMNS))[family] + 0.7 * rng.normal(size=(ROWS, COLUMNS))
    return Study(X, rng.normal(size=ROWS)[family] + rng.normal(size=ROWS), groups=family)


def families(rng):
    return _families(rng, np.arange(ROWS) // 5)


def twenty_sites(rng):
    return _families(rng, np.arange(ROWS) % 20)


def thirty_uneven_sites(rng):
    return _families(rng, rng.choice(30, ROWS, p=rng.dirichlet(np.full(30, 2.0))))


def families_and_a_binary_trait(rng):
    study = families(rng)
    return study._replace(y=study.y > 1.2)


def families_and_rare_variants(rng):
    study = families(rng)
    return study._replace(X=(study.X > 2.4) * 1.0, y=np.exp(study.y / 2))


def skewed_trait(rng):
    return Study(calls(rng, 0.005), rng.lognormal(size=ROWS))


def heavy_tails(rng):
    return Study(calls(rng, 0.002), rng.standard_t(3, ROWS))


def spread_by_covariate(rng):
    south = rng.random(ROWS) < 0.15
    return Study(calls(rng, 0.02 + 0.3 * south), rng.normal(size=ROWS) * (1 + 1.5 * south), south)


def spread_by_age(rng):
    age = rng.normal(size=ROWS)
    return Study(calls(rng, expit(age - 3)), rng.normal(size=ROWS) * np.exp(age / 2), age)


def spread_by_hidden_cause(rng):
    south = rng.random(ROWS) < 0.15
    return Study(calls(rng, 0.02 + 0.3 * south), rng.normal(size=ROWS) * (1 + south))


def skewed_and_unequal(rng):
    study = spread_by_covariate(rng)
    return study._replace(y=(rng.exponential(size=ROWS) - 1) * (1 + 1.5 * study.covariates))


def curved_covariate(rng):
    age = rng.normal(size=ROWS)
    return Study(calls(rng, expit(1.5 * age - 2)), np.exp(age / 2) + rng.normal(size=ROWS), age)


def curved_and_a_binary_trait(rng):
    age = rng.normal(size=ROWS)
    return Study(calls(rng, expit(age**2 - 2)), rng.random(ROWS) < expit(age**2 / 2 - 2), age)


def covariates_that_interact(rng):
    Z = rng.normal(size=(ROWS, 2))
    both = Z.prod(axis=1)
    return Study(calls(rng, expit(both - 1)), both / 3 + rng.normal(size=ROWS), Z)


def _classes(study, shares):
    cuts = np.quantile(study.y, shares)
    return study._replace(y=np.array(list("abcd"))[np.searchsorted(cuts, study.y)])


def classes_in_families(rng):
    return _classes(families(rng), [0.3, 0.6, 0.8])


def a_rare_class(rng):
    return _classes(skewed_trait(rng), [0.5, 0.98])


DESIGNS = [
    ordinary,
    calls_fail_in_cases,
    calls_fail_at_high_values,
    families,
    twenty_sites,
    thirty_uneven_sites,
    families_and_a_binary_trait,
    families_and_rare_variants,
    skewed_trait,
    heavy_tails,
    spread_by_covariate,
    spread_by_age,
    spread_by_hidden_cause,
    skewed_and_unequal,
    curved_covariate,
    curved_and_a_binary_trait,
    covariates_that_interact,
]
CLASSES = [classes_in_families, a_rare_class]


def plain_p(study):
    """The classical p of each column, with its mean in place of missing cells."""
    found = th.screen(study._replace(X=filled(study.X)).data())
    terms = len(set(study.y)) - 1 if study.y.dtype.kind == "U" else 1
    return np.nan_to_num(stats.f.sf(found.f, terms, ROWS - terms - 1), nan=1)


def reported(study, terms):
    """The columns that a screen reports, and those that a stepwise search enters."""
    data = study.data()
    searched = study.y.dtype.kind != "U"
    entered = th.stepwise(data, max_terms=terms).terms if searched else []
    return list(th.screen(data).bonferroni().names), entered


def reports(study):
    return [len(names) > 0 for names in reported(study, 1)]


def finds(study):
    return ["x0" in names for names in reported(study, 3)]


def with_effect(study, errors):
    """Give the first column an effect of about so many true standard errors."""
    X, y = study.X.copy(), study.y == "c" if study.y.dtype.kind == "U" else study.y
    effect = errors * np.nanstd(th.screen(study._replace(y=y).data()).effect)
    x = np.nan_to_num(X[:, 0] - np.nanmean(X[:, 0]))
    if y.dtype != bool:
        return study._replace(y=y + effect * x)
    # Labels stay as they are, and the column moves with them.
    X[:, 0] += effect * y * x.var() / y.var()
    return study._replace(X=X)


@pytest.mark.parametrize("design", DESIGNS + CLASSES)
def test_null_columns_are_seldom_reported(design, rng):
    runs = 30
    counts = np.sum([reports(design(rng)) for _ in range(runs)], axis=0)
    assert max(counts) <= stats.binom.isf(0.001, runs, 0.05)


@pytest.mark.parametrize("design", DESIGNS)
def test_strong_effects_are_found(design, rng):
    errors = 20 if design in (heavy_tails, skewed_trait) else 10
    assert np.sum([finds(with_effect(design(rng), errors)) for _ in range(5)], 0).min() >= 4
    # Against the bias of a curve or a fill, the model that stepwise fits may see no effect at all.
    assert sum(finds(with_effect(design(rng), -errors))[0] for _ in range(3)) >= 2


def test_an_effect_is_found_where_a_curve_cancels_it(rng):
    study = covariates_that_interact(rng)
    bias = th.screen(study.data()).effect[0]
    found = th.screen(study._replace(y=study.y - bias * study.X[:, 0]).data())
    assert abs(found.t[0]) < 1e-6
    assert found.top(1).index.tolist() == [0]


def test_ordinary_data_keeps_the_classical_p(rng):
    for _ in range(20):
        found = th.screen(with_effect(ordinary(rng), 10).data())
        np.testing.assert_allclose(found.p, 2 * stats.t.sf(abs(found.t), ROWS - 3), rtol=1e-8)


@pytest.mark.parametrize("design", [families, skewed_trait, curved_covariate, a_rare_class])
def test_the_top_is_in_order_of_p(design, rng):
    data = design(rng).data()
    p = th.screen(data).p
    for count in (1, 3, 10):
        np.testing.assert_allclose(p[th.screen(data).top(count).index], np.sort(p)[:count])


def measure(design, runs):
    """Return the levels, and the power at each of two sizes of effect."""
    rng, limit = np.random.default_rng(1), 0.05 / COLUMNS
    studies = (design(rng) for _ in range(runs))
    least, *ours = np.transpose([[plain_p(study).min(), *reports(study)] for study in studies])
    # No analyst knows this limit, at which the plain test would have a true level of 5%.
    fair, rates = np.quantile(least, 0.05), [np.mean([least < limit, *ours], axis=1)]
    for errors in (5, 8):
        studies = (
            with_effect(design(rng), rng.choice([-errors, errors])) for _ in range(runs // 2)
        )
        p, *ours = np.transpose([[plain_p(study)[0], *finds(study)] for study in studies])
        rates.append(np.mean([p < limit, p < fair, *ours], axis=1))
    return rates


if __name__ == "__main__":
    print("| Design | Level | Power at 5 se | Power at 8 se |\n|---|---|---|---|")
    for design in DESIGNS + CLASSES:
        cells = [design.__name__.replace("_", " ").capitalize()]
        for rates in measure(design, int(sys.argv[1]) if sys.argv[1:] else 400):
            shown = rates[:-1] if design in CLASSES else rates
            cells.append(" / ".join(f"{100 * rate:.0f}" for rate in shown))
        print("|", " | ".join(cells), "|", flush=True)
