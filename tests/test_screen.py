import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import thresholdout as th
from helpers import genotypes, ols_t, plink2, write_bed
from thresholdout import _core


def test_matches_statsmodels_with_covariates(rng):
    X = rng.standard_normal((200, 6))
    covariates = pd.DataFrame({"age": rng.normal(50, 9, 200), "site": rng.choice(list("abc"), 200)})
    covariates["months"] = 12 * covariates["age"]
    y = X[:, 0] + 0.1 * covariates["age"] + rng.standard_normal(200)
    found = th.screen(th.Dataset(X, y, covariates=covariates))
    base = sm.add_constant(
        pd.get_dummies(covariates[["age", "site"]], drop_first=True, dtype=float)
    )
    fits = [sm.OLS(y, base.assign(x=x)).fit() for x in X.T]
    for ours, theirs in {"effect": "params", "se": "bse", "t": "tvalues", "p": "pvalues"}.items():
        assert_allclose(
            getattr(found, ours), [getattr(fit, theirs)["x"] for fit in fits], rtol=1e-9
        )
    assert found.dropped_covariates == ["months"]
    assert "months" in repr(found)


@pytest.mark.parametrize("freedom", [1, 5, 300, 19_998, 500_000])
def test_p_values_against_scipy(freedom):
    t = np.array([0, 1e-6, 0.3, 1.7, 1.8, -4, 12, 30])
    assert_allclose(
        _core.student_log_p(t, freedom),
        np.log(2 * stats.t.sf(abs(t), freedom)),
        rtol=1e-8,
        atol=1e-10,
    )


def test_log_p_does_not_underflow_and_f32_keeps_a_near_perfect_fit(rng):
    X = rng.standard_normal((5000, 2), np.float32)
    y = X[:, 0] + 1e-4 * rng.standard_normal(5000)
    found = th.screen(th.Dataset(X, y))
    assert_allclose(found.t, ols_t(X, y), rtol=1e-5)
    assert found.p[0] == 0
    assert found.log10_p[0] == pytest.approx(-2499 * np.log10(1 + found.t[0] ** 2 / 4998), abs=3)


def test_selection_and_skipped_columns(rng):
    X, age = rng.standard_normal((300, 200)), rng.standard_normal(300)
    X[:, 20], X[:, 21], X[:, 22] = 0.1, np.nan, 3 * age
    y = X[:, :12] @ np.linspace(0.1, 0.6, 12) + rng.standard_normal(300)
    found = th.screen(th.Dataset(X.astype(np.float32), y, covariates=age))
    assert list(found.skipped[19:23]) == [
        "",
        "constant",
        "all missing",
        "collinear with covariates",
    ]
    tested = np.flatnonzero(found.skipped == "")
    assert set(found.top(1000)) == set(tested)
    assert_array_equal(found.top(5).index, tested[np.argsort(found.p[tested])[:5]])
    assert set(found.bonferroni()) == set(np.flatnonzero(found.p <= 0.05 / 197))
    assert set(found.benjamini_hochberg(0.1)) == set(
        tested[stats.false_discovery_control(found.p[tested]) <= 0.1]
    )
    assert len(found.benjamini_hochberg(0.1)) > len(found.bonferroni()) > 0
    assert_array_equal(X[:, found.top(3)], X[:, found.top(3).index])
    assert found.to_frame().shape[0] == 200


def test_thinning_passes_over_near_copies(rng):
    X = rng.standard_normal((500, 600))
    X[:, 1:300] = X[:, [0]] + 0.1 * X[:, 1:300]
    top = th.screen(th.Dataset(X, 2 * X[:, 0] + X[:, 400])).top(2, max_r2=0.5)
    assert top.index[0] < 300
    assert top.index[1] == 400


def test_many_traits_with_their_own_missing_rows(rng):
    X, covariates = genotypes(rng, 300, 9), rng.standard_normal((300, 2))
    Y = pd.DataFrame(rng.standard_normal((300, 3)), columns=list("abc"))
    Y.loc[:40, "b"] = np.nan
    X[41:, 8] = 1
    found = th.screen(th.Dataset(X.astype(np.int8), Y, covariates=covariates))
    for at, trait in enumerate(Y):
        known = Y[trait].notna().to_numpy()
        assert_allclose(
            found.t[:, at],
            ols_t(X[known], Y[trait][known].to_numpy(), covariates[known]),
            atol=1e-5,
        )
    assert found["b"].skipped[8] == "constant"
    assert list(found.to_frame()["trait"].unique()) == list("abc")


@pytest.mark.parametrize(
    "labels", [("control", "case"), ("no", "yes"), (False, True), (1, 2), (-1.5, 7.0)]
)
def test_any_two_labels(labels, rng):
    X, coin = rng.standard_normal((100, 3)), rng.integers(0, 2, 100)
    assert_allclose(th.screen(th.Dataset(X, [labels[at] for at in coin])).t, ols_t(X, coin))


@pytest.mark.parametrize("adjusted", [False, True])
def test_binary_p_holds_its_level_for_rare_variants_and_rare_cases(adjusted, rng):
    rows, columns = 2000, 40_000
    X = (rng.random((rows, columns), np.float32) < rng.uniform(0.001, 0.02, columns)).view(np.int8)
    risk = rng.standard_normal(rows)
    y = rng.random(rows) < 1 / (1 + np.exp(4.2 - adjusted * risk))
    found = th.screen(th.Dataset(X, y, covariates=risk if adjusted else None))
    for level in (1e-2, 1e-3, 1e-4):
        assert (found.p < level).sum() <= stats.binom.isf(0.01, columns, level)
    assert (2 * stats.t.sf(abs(found.t), rows) < 1e-4).sum() > 100


def test_binary_p_is_near_the_exact_one():
    y = np.arange(5000) < 100
    X = np.zeros((5000, 3))
    for at, cases in enumerate([4, 7, 12]):
        X[:cases, at] = X[-(30 - cases) :, at] = 1
    exact = stats.binom.sf(np.array([4, 7, 12]) - 1, 30, 100 / 5000)
    assert_allclose(th.screen(th.Dataset(X, y)).log10_p, np.log10(exact), atol=0.15)


def test_rows_without_a_target_are_counted(rng):
    X, y = rng.standard_normal((50, 3)), rng.standard_normal(50)
    y[:5] = np.nan
    data = th.Dataset(X, y)
    assert data.dropped == {"no target": 5}
    assert_allclose(th.screen(data).t, ols_t(X[5:], y[5:]))
    assert th.Dataset(X[:4], ["a", None, np.nan, "b"]).dropped == {"no target": 2}


def test_a_pickle_holds_no_rows(rng):
    X = rng.standard_normal((2000, 20))
    found = th.screen(th.Dataset(X, X[:, 0] + X[:, 1]).split()[0])
    assert len(pickle.dumps(found)) < 10_000
    assert_array_equal(pickle.loads(pickle.dumps(found)).top(2).p, found.top(2).p)


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        (np.ones(5), np.arange(5), {}, "rows and columns"),
        (np.ones((0, 3)), [], {}, "empty"),
        (np.eye(5), np.arange(4), {}, "4 rows, but X has 5"),
        (np.eye(5), np.ones(5), {}, "constant"),
        (np.eye(5), np.full(5, np.nan), {}, "no target"),
        (np.eye(5), None, {}, "no target"),
        (np.eye(5), [1, 2, 3, 4, np.inf], {}, "infinity"),
        (np.eye(5), list("abcab"), {}, "two labels"),
        (np.eye(2), [0, 1], {}, "too few"),
        (np.eye(5), np.arange(5), {"columns": ["a"]}, "1 column names"),
        (np.eye(5), np.arange(5), {"covariates": np.arange(5)}, "one of the covariates"),
        (np.eye(5), np.arange(5), {"groups": [1, 1, None, 2, 2]}, "row 2 has no group"),
        (
            np.diag([1, 1, -np.inf, 1]),
            np.arange(4),
            {"columns": list("abcd")},
            "'c' holds infinity",
        ),
        (np.eye(5) * 1j, np.arange(5), {}, "real numbers"),
        (pd.DataFrame({"a": [1, 2, 3]}), "b", {}, "no column 'b'"),
    ],
)
def test_bad_input(X, y, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        th.screen(th.Dataset(X, y, **options))


def test_mouse_genotypes_from_screen_to_guarded_query(mouse_matrix):
    train, holdout = th.Dataset(*mouse_matrix).split()
    found = th.screen(train)
    assert_allclose(found.t[:40], ols_t(train.X[:, :40], train.y), atol=1e-5)
    model = found.score(30, max_r2=0.3)
    truth = 1 - np.mean((holdout.y - model.predict(holdout)) ** 2) / holdout.y.var()
    answer = th.Thresholdout(train, holdout, seed=0).query(th.R2(model))
    assert answer.low[0] < truth < answer.high[0]
    assert float(answer) > 0.15


def cohort(rng, folder, chromosomes, sexes=(1, 2)):
    """Write a .bed with missing calls, covariates, and two traits that different people have."""
    rows, chromosome = 600, np.repeat(chromosomes, 8)
    X, sex = genotypes(rng, rows, len(chromosome), missing=0.08), rng.choice(sexes, rows)
    haploid = np.isin(chromosome, ["Y", "MT"]) | np.outer(sex == 1, chromosome == "X")
    X[haploid & (X == 1)] = 2
    X[np.outer(sex == 2, chromosome == "Y")] = np.nan
    ids, position = [f"p{at}" for at in range(rows)], np.arange(len(chromosome)) + 1
    write_bed(folder / "a.bed", X, iid=ids, sex=sex, chromosome=chromosome, bp_position=position)
    Z = rng.standard_normal((rows, 3)).round(5)
    Y = (Z[:, :2] + 0.3 * (sex == 1)[:, None] + rng.standard_normal((rows, 2))).round(5)
    Y[:200, 1] = np.nan
    for name, values in {"covariates": Z, "traits": Y}.items():
        table = pd.DataFrame(values, pd.Index(ids, name="IID")).add_prefix(name[0])
        table.to_csv(folder / f"{name}.tsv", sep="\t", na_rep="NA")
    return folder / "a.bed"


@pytest.mark.parametrize("adjusted", [False, True])
def test_missing_and_haploid_calls_match_plink2(adjusted, rng, tmp_path):
    bed = cohort(rng, tmp_path, ["1", "X", "Y", "XY", "MT"])
    covariates = tmp_path / "covariates.tsv" if adjusted else None
    screens = th.screen(th.read(bed, tmp_path / "traits.tsv", covariates=covariates))
    options = "hide-covar --covar covariates.tsv" if adjusted else "hide-covar allow-no-covars"
    assert list(screens) == ["t0", "t1"]
    for trait, found in screens.items():
        line = f"--pheno traits.tsv --glm omit-ref {options}"
        theirs = plink2(tmp_path, f"--bfile a {line}", f"{trait}.glm.linear")
        assert_array_equal(found.n, theirs["OBS_CT"])
        fields = {"effect": "BETA", "se": "SE", "t": "T_STAT", "p": "P"}
        for ours, name in fields.items():
            assert_allclose(getattr(found, ours), theirs[name], rtol=6e-6, atol=1e-7, err_msg=ours)


def test_frequencies_match_plink2(rng, tmp_path):
    bed = cohort(rng, tmp_path, ["1", "X", "Y", "MT"])
    found = th.screen(th.read(bed, tmp_path / "traits.tsv"))["t0"]
    assert_allclose(
        found.frequency, plink2(tmp_path, "--bfile a --freq", "afreq")["ALT_FREQS"], rtol=6e-6
    )


def test_each_trait_has_its_own_people_for_missing_calls(rng):
    X, Y = genotypes(rng, 400, 9, missing=0.2), rng.standard_normal((400, 2))
    X[:200] = 2 - X[:200]
    Y[:200, 0] = Y[250:, 1] = np.nan
    for at, found in enumerate(th.screen(th.Dataset(X, Y)).values()):
        known = ~np.isnan(Y[:, at])
        assert_allclose(found.t, ols_t(X[known], Y[known, at]), rtol=1e-8)
        assert_allclose(found.mean, np.nanmean(X[known], axis=0))
        assert_array_equal(found.n, np.isfinite(X[known]).sum(axis=0))


def test_an_empty_trait_is_named(rng):
    Y = pd.DataFrame({"height": rng.standard_normal(50), "weight": np.nan})
    with pytest.raises(ValueError, match="no weight"):
        th.screen(th.Dataset(rng.standard_normal((50, 3)), Y))


def test_several_classes_get_the_analysis_of_covariance(rng):
    X, age = rng.standard_normal((300, 5)), rng.standard_normal(300)
    y = rng.choice(["ash", "elm", "oak", "yew"], 300)
    X[:, 3] += y == "oak"
    X[rng.random(X.shape) < 0.1] = np.nan
    found = th.screen(th.Dataset(X, y, covariates=age))
    for at, x in enumerate(X.T):
        table = pd.DataFrame({"x": x, "y": y, "age": age})
        expected = sm.stats.anova_lm(sm.OLS.from_formula("x ~ age + y", table).fit(), typ=2)
        assert found.f[at] == pytest.approx(expected["F"]["y"])
        assert found.log10_p[at] == pytest.approx(np.log10(expected["PR(>F)"]["y"]), rel=0.1)
    assert found.bonferroni().index.tolist() == [3]
    assert found.top(1).label.tolist() == ["oak"]
