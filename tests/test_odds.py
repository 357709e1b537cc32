"""Odds ratios, against statsmodels and against a direct search of Firth's likelihood."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special

import thresholdout as th
from helpers import plink2, write_bed


def full_fits(X, y, covariates):
    fits = []
    for x in X.T:
        rows = ~np.isnan(x)
        fit = sm.Logit(y[rows], sm.add_constant(np.column_stack([x, covariates])[rows])).fit(disp=0)
        fits.append((fit.params[1], fit.bse[1]))
    return np.transpose(fits)


@pytest.mark.usefixtures("_every_instruction_set")
@pytest.mark.parametrize("gaps", ["none", "few", "in cases"])
def test_log_odds_match_a_full_fit(gaps, rng):
    covariates = rng.standard_normal((3001, 3)) * [1, 50, 1] + [0, 1000, 0]
    X = rng.binomial(2, special.expit(rng.uniform(-3.5, 0, 60) + covariates[:, :1] / 2)).astype(
        float
    )
    y = rng.random(3001) < special.expit(
        X[:, :20] @ rng.normal(0, 0.5, 20) + 1.5 * covariates[:, 0] - 2
    )
    X[rng.random(X.shape) < {"none": 0, "few": 0.02, "in cases": 0.3 * y[:, None]}[gaps]] = np.nan
    found = th.screen(th.Dataset(X, y, covariates=covariates))
    effect, se = full_fits(X, y, covariates)
    errors, strong = np.abs(found.log_odds - effect) / se, np.abs(effect / se) > 2.57
    assert strong.sum() > 5
    assert errors[strong].max() < 0.005
    assert errors.max() < 0.1
    assert_allclose(found.log_odds_se[strong], se[strong], rtol=0.003)
    assert_allclose(found.log_odds_se, se, rtol=0.07)


def test_the_units_of_a_column_do_not_matter(rng):
    x = rng.standard_normal(500)
    y = rng.random(500) < special.expit(4 * x)
    found = th.screen(th.Dataset(np.column_stack([x, 1e9 + 1e3 * x, -1e-6 * x]), y))
    assert_allclose(
        found.log_odds * [1, 1e3, -1e-6],
        sm.Logit(y, sm.add_constant(x)).fit(disp=0).params[1],
        rtol=1e-3,
    )


@pytest.mark.parametrize("kind", ["cases", "one control", "complete"])
def test_separation_gives_firths_estimate(kind, rng):
    z, y = rng.standard_normal(300), np.arange(300) < 60
    x = {
        "cases": 1.0 * (np.arange(300) < 7),
        "one control": 1.0 * (np.arange(300) == 299),
        "complete": y + rng.random(300) / 2,
    }[kind]
    design = np.column_stack([x, z, np.ones(300)])

    def cost(effects):
        chances = special.expit(odds := design @ effects)
        information = design.T * chances * (1 - chances) @ design
        return np.logaddexp(0, odds).sum() - y @ odds - np.linalg.slogdet(information)[1] / 2

    found = th.screen(th.Dataset(x[:, None], y, covariates=z))
    expected = optimize.minimize(cost, np.zeros(3), method="Nelder-Mead", tol=1e-9).x[0]
    assert abs(found.log_odds[0] - expected) < 0.02 * found.log_odds_se[0] < 0.1


def test_separation_together_with_a_covariate_is_finite_too(rng):
    z, y = rng.standard_normal(300), np.arange(300) < 60
    found = th.screen(th.Dataset((y + rng.random(300) / 2 + z)[:, None], y, covariates=z))
    assert 2 * found.log_odds_se[0] < found.log_odds[0] < 20


def test_odds_match_plink2_on_every_chromosome(rng, here):
    X, male = (
        rng.binomial(2, rng.uniform(0.004, 0.5, 80), (900, 80)).astype(float),
        np.arange(900) % 2,
    )
    X[male == 1, 60:] = 2 * (X[male == 1, 60:] > 0)
    y = rng.random(900) < special.expit(X[:, ::4].sum(axis=1) / 2 - 6)
    X[:, 0], X[male == 0, 70:] = y & (np.arange(900) < 40), np.nan
    sites = {"chromosome": ["1"] * 60 + ["X"] * 10 + ["Y"] * 10, "bp_position": np.arange(1, 81)}
    write_bed(here / "a.bed", X, pheno=(1 + y).astype(str), sex=2 - male, **sites)
    options = "--bfile a --glm omit-ref allow-no-covars hide-covar cols=+beta"
    theirs, found = plink2(here, options, "PHENO1.glm.logistic.hybrid"), th.screen(th.read("a.bed"))
    strong = (theirs.P < 0.01).to_numpy() | (np.arange(80) == 0)  # The first separates the cases.
    assert (strong[60:70].any(), strong[70:].any()) == (True, True)
    assert_allclose(
        (found.log_odds / theirs.SE)[strong], (theirs.BETA / theirs.SE)[strong], atol=0.01
    )
    assert_allclose(found.log_odds_se[1:][strong[1:]], theirs.SE[1:][strong[1:]], rtol=0.005)


def test_tables_and_pickles_have_the_odds(here):
    th.simulate_genotypes("c", 500, 100)
    found = th.screen(th.read("c.bed", "c.pheno"))
    assert not hasattr(found["height"], "log_odds")
    found.write("all.tsv")
    table = pd.read_csv("all.tsv", sep="\t").groupby("trait").log_odds
    assert table.count().to_dict() == {"disease": 100, "height": 0}
    assert_allclose(
        pickle.loads(pickle.dumps(found["disease"])).log_odds, table.get_group("disease"), rtol=1e-6
    )


def test_gwas_ssf(rng, here):
    X = rng.binomial(2, 0.4, (4000, 4)).astype(float)
    X[:, 2], y = 0, np.round(X[:, 0] + rng.normal(0, 0.4, 4000)) > 1
    sites = {"chromosome": ["chr1", "X", "1", "1"], "bp_position": [10, 20, 30, -9]}
    alleles = {"allele_1": ["a"] * 4, "allele_2": ["g"] * 4, "sid": ["rs1", "other", "rs3", "rs4"]}
    found = th.screen(th.read(write_bed(here / "a.bed", X, **sites, **alleles), y))
    found.write_ssf("a.tsv.gz")
    table = pd.read_csv("a.tsv.gz", sep="\t", dtype=str, keep_default_na=False)
    assert " ".join(table) == (
        "chromosome base_pair_location effect_allele other_allele beta standard_error "
        "effect_allele_frequency p_value variant_id rsid n"
    )
    assert table.iloc[:, [0, 1, 2, 3, 8, 9, 10]].to_numpy().tolist() == [
        ["1", "10", "A", "G", "1_10_G_A", "rs1", "4000"],
        ["23", "20", "A", "G", "23_20_G_A", "#NA", "4000"],
    ]
    assert_allclose(table.beta.astype(float), found.log_odds[:2], rtol=1e-6)
    digits, exponent = map(float, table.p_value[0].split("e"))
    assert np.log10(digits) + exponent == pytest.approx(found.log10_p[0])
