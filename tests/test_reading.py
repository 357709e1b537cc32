"""Only what a file proves is guessed, and all that is skipped or recoded is shown."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import thresholdout as th
from helpers import genotypes, ols_t, write_bed
from thresholdout.matrix import sources


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, target=None, **options):
    Path("t.txt").write_text(text, encoding="utf-8")
    return th.read("t.txt", target, **options)


@pytest.mark.parametrize(
    ("cells", "numbers", "note"),
    [
        ("3.5 mm|12 mm|NA", [3.5, 12, np.nan], "read as mm"),
        ("3.5mm|12mm|7mm", [3.5, 12, 7], "read as mm"),
        ("5%|12.5%|80%", [5, 12.5, 80], "read as %"),
        ("$1,050.25|$3|$40", [1050.25, 3, 40], "read as $"),
        ("1970-01-03|1971-01-01|", [2, 365, np.nan], "days since 1970"),
        ("1970-01-02T12:00Z|1970-01-02T06:00+06:00|?", [1.5, 1, np.nan], "days since 1970"),
        ("13/01/1970|02/02/1970|01/01/1970", [12, 32, 0], "days since 1970"),
        ("0,125|2,500|1,750", [0.125, 2.5, 1.75], "decimal marks"),
        ("2.500|1.250,5|75", [2500, 1250.5, 75], "decimal marks"),
    ],
)
def test_numbers_in_disguise(cells, numbers, note):
    data = read(
        "v;y\n" + "".join(f"{cell};{at}\n" for at, cell in enumerate(cells.split("|"))), "y"
    )
    assert_array_equal(data.take(["v"])[:, 0], numbers)
    assert note in repr(data)


@pytest.mark.parametrize(
    "cells", [("12A", "14A", "3A"), ("01/02/2020", "03/04/2020", "05/06/2020")]
)
def test_text_that_gets_no_column_is_shown(cells):
    data = read("v,x,y\n" + "".join(f"{cell},{at},{at}\n" for at, cell in enumerate(cells)), "y")
    assert list(data.columns) == ["x"]
    assert "'v' (3 rows)" in repr(data)


def test_options_settle_what_a_file_leaves_open():
    spectra = "610,640,655\n0.2,0.4,0.1\n0.3,0.1,0.5\n"
    with pytest.raises(ValueError, match="header=True"):
        read(spectra)
    assert list(read(spectra, header=True).columns) == ["610", "640", "655"]
    assert read(spectra, header=False).shape == (3, 3)
    assert list(read("a,b\nc,d\n1,2\n", header=1).columns) == ["c", "d"]
    assert_array_equal(read("a:b\n1:2\n", sep=":").X, [[1, 2]])
    assert_array_equal(read("a;b\n1,500;2\n", decimal=",").X, [[1.5, 2]])
    assert_array_equal(read("a;b\n1,500;2\n", decimal=".").X, [[1500, 2]])
    coded = read("a,b\n-1.0,lost\n3,4\n", na_values=[-1, "lost"])
    assert_array_equal(coded.X, [[np.nan, np.nan], [3, 4]])


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("0\n1\n1\n0\n", 4),
        ("0,1\n2,0\n1,1\n", 3),
        ("0,1\n.2,.5\n.1,.3\n", 2),
        (",0\n0,1\n1,0\n", 2),
    ],
)
def test_a_first_row_of_calls_is_told_from_the_numbering_of_pandas(text, rows):
    assert len(read(text)) == rows


@pytest.mark.parametrize("ids", [["a|1|x", "a|2|x"], ["1,1", "1,2"], ["#4", "#5"]])
def test_an_id_may_hold_a_separator(ids):
    data = read(f"ID x y\n{ids[0]} 1 2\n{ids[1]} 3 4\n", "y")
    assert (data.ids.tolist(), data.y.tolist()) == (ids, [2, 4])


def test_samples_in_columns():
    data = read(
        "analyte,p,q,r\nstatus,Case,control,case\nLDL,3,2,4\nLDL,1,1,2\nHDL,1,2,1\n"
        "Total lipids,6,5,8\n",
        "status",
        samples="columns",
    )
    assert list(data.columns) == ["LDL", "LDL.1", "HDL", "Total lipids"]
    assert_array_equal(data.y, [1, 0, 1])
    assert "repeats of 'LDL'" in repr(data)


@pytest.fixture
def visits():
    days = [datetime.date(1970, 1, day) for day in (2, 5, 9)]
    return pd.DataFrame({"ID": [11, 12, 13], "day": days, "dtype": [0.5, 1, 2], "y": [3, 1, 2]})


@pytest.mark.parametrize("form", ["frame", "parquet", "xlsx"])
def test_typed_tables(form, visits):
    if form == "frame":
        data = th.Dataset(visits, "y", ids="ID")
    elif form == "parquet":
        visits.set_axis([7, 2, 4]).to_parquet("t.parquet")
        data = th.read("t.parquet", "y")
    else:
        with pd.ExcelWriter("t.xlsx") as book:
            pd.DataFrame(["Visits by day"]).to_excel(
                book, sheet_name="Cover", header=False, index=False
            )
            visits.to_excel(book, sheet_name="Data", startrow=2, index=False)
            visits[:2].to_excel(book, sheet_name="Pilot", index=False)
        data = th.read("t.xlsx", "y")
        assert "not 'Cover', 'Pilot'" in repr(data)
        assert len(th.read("t.xlsx", "y", sheet="Pilot")) == 2
    assert (list(data.columns), list(data.ids)) == (["day", "dtype"], ["11", "12", "13"])
    assert_array_equal(data.X, [[1, 0.5], [4, 1], [8, 2]])


def test_a_null_among_numpy_strings_is_missing():
    labels = np.array(["a", None, "b"], np.dtypes.StringDType(na_object=None))
    assert th.Dataset(np.eye(3), labels).dropped == {"no target": 1}


@pytest.mark.parametrize(
    ("ids", "side"),
    [
        ("p q r", "animal,y\nr,3\np,1\nq,2\n"),
        ("p q r", "y,animal\n3,r\n1,p\n9,s\n2,q\n"),
        ("p q r", "r,3\np,1\nq,2\n"),
        ("10 20 30", "animal,y\n30,3\n10,1\n20,2\n"),
        ("10 20 30", "ID,y\n30.0,3\n10.0,1\n20.0,2\n"),
    ],
)
def test_ids_are_found_under_any_title(ids, side):
    Path("y.csv").write_text(side)
    data = read("ID,x\n" + "".join(f"{name},0.5\n" for name in ids.split()), "y.csv")
    assert_array_equal(data.y, [1, 2, 3])


def test_ids_are_found_in_a_frame():
    frame = pd.DataFrame({"animal": ["r", "p", "q"], "y": [3, 1, 2]})
    assert_array_equal(read("ID,x\np,5\nq,6\nr,7\n", frame).y, [1, 2, 3])


@pytest.mark.parametrize("title", ["mouse", "animal", "ID"])
def test_a_side_file_is_never_joined_against_its_labels(title):
    Path("y.csv").write_text(f"{title},y\nr,3\np,1\nq,2\n")
    table = "mouse,x\np,5\nq,6\nr,7\n"
    with pytest.raises(ValueError, match="ids='mouse'"):
        read(table, "y.csv")
    assert_array_equal(read(table, "y.csv", ids="mouse").y, [1, 2, 3])


@pytest.mark.parametrize(
    "labels", [("case", "control"), ("Cases", "Ctrl"), ("affected", "unaffected")]
)
@pytest.mark.parametrize("route", ["array", "fam"])
def test_cases_are_the_higher_label(labels, route, rng):
    X = genotypes(rng, 200, 3)
    status = X[:, 0] + rng.standard_normal(200) > 1
    words = np.where(status, *labels)
    if route == "array":
        data = th.Dataset(X[2:], words[2:])
    else:
        data = th.read(write_bed(Path("c.bed"), X, pheno=["0", "-9", *words[2:]]))
        assert_array_equal(data.y, status[2:])
    assert_allclose(th.screen(data).t, ols_t(X[2:], status[2:] * 1.0))


def test_plink_codes_are_told_from_values(rng):
    path = write_bed(Path("c.bed"), genotypes(rng, 400, 5), iid=[f"p{at}" for at in range(400)])
    coded = np.arange(400) < 20
    traits = pd.DataFrame(
        {
            "IID": [f"p{at}" for at in range(400)],
            "change": rng.integers(-15, 16, 400),
            "slope": np.where(coded, -9, rng.normal(0, 10, 400).round(1) + 0.2),
            "grade": np.where(coded, -9, rng.integers(-6, 1, 400)),
            "PAT": rng.random(400),
            "MAT": rng.random(400),
            "status": np.arange(400) % 3,
            "unmeasured": np.nan,
        }
    )
    traits.to_csv("p.tsv", sep="\t", index=False)
    data = th.read(path, "p.tsv")
    assert data.traits == ["change", "slope", "grade", "PAT", "MAT", "status"]
    assert_array_equal(data.y[:, 0], traits["change"])
    assert_array_equal(np.isnan(data.y[:, 1:3]), traits[["slope", "grade"]] == -9)
    for note in ("kept -9", "-9 as missing in 20 cells", "0 as missing in 134", "'unmeasured'"):
        assert note in repr(data)
    assert_array_equal(
        th.read(path, "p.tsv", traits="status", plink_codes=False).y, traits["status"]
    )
    with pytest.raises(ValueError, match="no value in any row: 'unmeasured'"):
        th.read(path, rng.random(400), covariates="p.tsv")


def test_a_bim_without_centimorgans(rng):
    path = write_bed(Path("c.bed"), genotypes(rng, 20, 2))
    Path("c.bim").write_text("2 rs1 500 C T\n2 rs2 900 G A\n")
    table = th.screen(th.read(path, rng.random(20))).to_frame()
    assert table[["position", "allele"]].to_numpy().tolist() == [[500, "C"], [900, "G"]]


@pytest.mark.parametrize("checked", [0, 1 << 24], ids=["sampled", "whole"])
def test_the_int8_marker_is_judged_on_every_column(checked, monkeypatch):
    monkeypatch.setattr(sources, "INT8_CHECKED_CELLS", checked)
    X = np.zeros((60, 300), np.int8)
    X[30, 150] = -127
    assert np.isnan(th.Dataset(X).take([150])[30])
    X[40:, 200] = -100
    with pytest.warns(UserWarning, match="-127 is read as a number"):
        assert th.Dataset(X).take([150])[30] == -127


@pytest.mark.parametrize(("code", "missing"), [(-127, "auto"), (9, 9)])
def test_missing_cells_of_a_sparse_matrix(code, missing, rng):
    X, y = genotypes(rng, 80, 4, missing=0.1), rng.random(80)
    coded = sparse.csr_array(np.nan_to_num(X, nan=code).astype(np.int8))
    assert_allclose(th.screen(th.Dataset(coded, y, missing=missing)).t, ols_t(X, y))


def test_each_trait_has_its_own_rows(rng):
    X, y = genotypes(rng, 120, 5, missing=0.2), rng.random((120, 2))
    y[:50, 0] = np.nan
    assert_allclose(th.screen(th.Dataset(X, y))[0].t, ols_t(X[50:], y[50:, 0]))
