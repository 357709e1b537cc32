"""Damaged files and arbitrary arguments must give ordinary errors. A Rust panic is not one."""

import gzip
import os
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import thresholdout as th
from helpers import genotypes, plink2, spend, write_bed
from test_files import CLEAN
from test_format_1 import FIXTURES, array_sets
from thresholdout import _core
from thresholdout.matrix.block import View
from thresholdout.matrix.sums import Request
from thresholdout.mechanisms.confirmation import Cohort, Family, Shortlist
from thresholdout.mechanisms.reports import Estimand, Report, Target, Term
from thresholdout.mechanisms.thresholdout import Expected, Observed, Releases, Settings
from writers import VCF, as_bcf

GENOTYPE_FILES = [[".vcf"], [".bcf"], [".bgen", ".sample"], [".pgen", ".pvar", ".psam"]]
examples = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 300)))
edits = st.lists(
    st.tuples(
        st.floats(0, 1),
        st.integers(0, 9),
        st.binary(max_size=4) | st.sampled_from([b"\n", b" ", b'"', b",", b"-9", b"inf"]),
    ),
    min_size=1,
    max_size=4,
)


def edited(raw, changes):
    for place, cut, inserted in changes:
        at = int(place * len(raw))
        raw = raw[:at] + inserted + raw[at + cut :]
    return raw


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("fuzz"), np.random.default_rng(0)
    write_bed(folder / "whole.bed", genotypes(rng, 13, 5, 0.1), pheno=np.arange(13).astype(str))
    return folder


@examples
@given(st.sampled_from([".bed", ".bim", ".fam"]), edits)
def test_plink_readers(folder, suffix, changes):
    for part in (".bed", ".bim", ".fam"):
        raw = (folder / f"whole{part}").read_bytes()
        (folder / f"cut{part}").write_bytes(edited(raw, changes) if part == suffix else raw)
    with suppress(ValueError):
        data = th.read(folder / "cut.bed")
        assert len(th.screen(data).to_frame()) == data.shape[1]


@examples
@given(edits)
def test_the_table_reader(folder, changes):
    (folder / "cut.csv").write_bytes(edited(CLEAN.encode(), changes))
    with suppress(ValueError):
        data = th.read(folder / "cut.csv", "y")
        assert len(th.screen(data)) == data.shape[1]


@pytest.fixture(scope="module", params=[1, 2], ids="format {}".format)
def whole_ledger(request, tmp_path_factory):
    path = shutil.copy(FIXTURES / "arrays.db", tmp_path_factory.mktemp("whole"))
    if request.param == 2:
        th.Thresholdout(*array_sets(), th.Budget(ledger=path), restart=True)
    return Path(path)


@examples
@given(
    st.lists(
        st.tuples(st.integers(0, 15), st.integers(-900, 120), st.integers(0, 255)),
        min_size=1,
        max_size=3,
    )
)
def test_the_ledger_reader(folder, whole_ledger, changes):
    raw = bytearray(whole_ledger.read_bytes())
    for page, offset, byte in changes:  # SQLite fills a page from both ends.
        raw[(4096 * page + offset) % len(raw)] = byte
    shutil.rmtree(folder / "ledger", ignore_errors=True)
    (folder / "ledger").mkdir()
    (path := folder / "ledger" / "cut.db").write_bytes(raw)
    with suppress(th.LedgerError, th.BudgetExhausted):
        guard = th.Thresholdout(*array_sets(), th.Budget(ledger=path), restart=True)
        guard.confirm([0, 5])
        guard.query(th.Means([2]), replay="mean")
        assert len(spend(guard)) == 1
        guard.budget.history()


@st.composite
def calls(draw):
    """Arguments that are mostly consistent, so that the kernels run and not just their checks."""

    def near(value):
        return draw(st.sampled_from([value] * 12 + [0, value + 1, max(value - 1, 0), 2**63]))

    def floats(*shape):
        return draw(arrays(float, tuple(near(size) % 2**63 for size in shape)))

    height, width = draw(array_shapes(min_dims=2, max_dims=2, max_side=40))
    dtype, by_row = draw(st.sampled_from(["f4", "f8", "i1", "u1"])), draw(st.booleans())
    lines, length = (height, width) if by_row else (width, height)
    form, size = {"stride": near(length), "marker": draw(st.none() | st.floats())}, height * width
    if (kind := draw(st.integers(0, 2))) == 1:
        dtype, form, size = "u1", {}, -(-height // 4) * width
    elif kind == 2:
        starts = np.sort(draw(arrays("i4", near(lines + 1) % 2**63, elements=st.integers(0, size))))
        form = {
            "indices": draw(arrays("i4", size, elements=st.integers(-1, length))),
            "starts": starts,
        }
    view = View(
        draw(arrays(dtype, near(size) % 2**63)), (near(height), near(width)), by_row, **form
    )
    rows = draw(
        st.none()
        | st.sets(st.integers(0, near(height - 1) % 2**63)).map(
            lambda chosen: np.array(sorted(chosen), "i8")
        )
    )
    count = height if rows is None else len(rows)
    columns = draw(
        arrays("i8", st.integers(0, 4), elements=st.integers(0, near(width - 1) % 2**63))
    )
    clip = (-np.abs(floats(width)), np.abs(floats(width))) if draw(st.booleans()) else None
    centre = floats(width) if draw(st.booleans()) else None
    request = Request(
        floats(draw(st.integers(0, 2)), count),
        draw(st.integers(0, 1)),
        centre,
        clip,
        draw(st.booleans()),
        draw(st.booleans()),
        0,
    )
    account = _core.Account(overfit_limit=5, query_limit=5, tallies={"a": [1, 2]})
    bounds = -np.abs(floats(2)), np.abs(floats(2))
    answer = partial(
        _core.answer,
        kind="a",
        expected=Expected(floats(2), floats(2), *bounds, 10),
        observed=Observed(
            floats(2),
            floats(2),
            draw(st.floats()),
            draw(st.floats()),
            draw(st.none() | st.just(floats(2))),
        ),
        settings=Settings(draw(st.floats()), *draw(st.tuples(*[st.none() | st.floats()] * 3))),
        account=account,
        exactly=draw(st.booleans()),
    )
    number, flag, units = st.floats(), st.booleans(), draw(st.integers(0, 40))
    limits = draw(st.just((0.0, np.inf)) | st.tuples(number, number))
    term = Term(
        floats(units),
        np.abs(floats(units)),
        limits,
        *draw(st.tuples(st.none() | number, number, number, st.tuples(number, number), flag)),
        draw(st.none() | st.just(Target(floats(units), floats(units)))),
    )
    report = Report(
        "a", *(floats(2) for _ in range(4)), limits, *draw(st.tuples(number, number, flag))
    )
    turns = draw(arrays("i8", 4, elements=st.integers(0, near(2) % 2**63)))
    cohort = Cohort(floats(2, 4), floats(4), floats(1, 4), floats(4), turns, near(3))
    bets = {"signs": floats(2), "levels": floats(2), "binary": draw(st.booleans())}
    levels = {
        "shortlist": Shortlist(floats(width), columns, draw(st.booleans())),
        "family": Family(near(1), near(1), draw(st.floats()), draw(st.booleans())),
    }
    paid = {"beta": draw(st.floats()), "account": account}
    weights, fill = floats(len(columns), 2), floats(len(columns))
    return [
        (_core.column_sums, view, rows, request),
        (_core.take, view, rows, columns),
        (_core.scores, view, rows, columns, weights, fill),
        (_core.row_hashes, view, rows, 2**64 - 1),
        (_core.pack, view, rows, floats(width), floats(width)),
        (_core.merge_sums, floats(2, 8), floats(2, 8), 1, 0, None),
        (_core.column_hashes, view, rows, np.ones(near(count) % 2**63, "u4")),
        (answer,),
        (partial(_core.estimand_intervals, estimands=[Estimand([term])], level=draw(number)),),
        (
            partial(
                _core.report,
                report=report,
                settings=answer.keywords["settings"],
                account=account,
                exactly=draw(flag),
            ),
        ),
        (
            partial(
                _core.count_values,
                training=floats(2),
                training_units=9,
                holdout=floats(2),
                holdout_units=near(9),
                account=account,
            ),
        ),
        (_core.intervals, Releases(*(floats(2) for _ in Releases._fields))),
        (
            partial(
                _core.confirm_columns,
                training=cohort,
                holdout=cohort,
                covariates=near(1),
                skewed=True,
                **bets,
            ),
        ),
        (partial(_core.column_levels, **levels, **paid),),
        (_core.student_log_p, floats(3), draw(st.floats())),
        (
            _core.saddlepoint_log_p,
            floats(1, 3),
            floats(1),
            np.zeros(3, "i8"),
            floats(1, 2),
            floats(1, 2),
        ),
        (_core.write_table, [floats(2), draw(st.text())], 9),
    ]


@examples
@given(calls())
def test_the_rust_boundary(prepared):
    panics = []
    for function, *arguments in prepared:
        try:
            function(*arguments)
        except (ValueError, TypeError, OverflowError):
            pass
        except BaseException as panic:
            panics.append(panic)
    assert not panics


@pytest.fixture(scope="module")
def genotype_files(folder):
    """Whole files of each format, uncompressed so that edits reach the parsers."""
    (folder / "whole.vcf").write_text(VCF)
    (folder / "whole.bcf").write_bytes(gzip.decompress(as_bcf(VCF)))
    plink2(folder, "--dummy 13 5 0.1 acgt dosage-freq=0.3 --seed 1 --make-pgen --out whole")
    plink2(folder, "--pfile whole --export bgen-1.2 --out whole")
    return folder


@settings(examples, max_examples=5 * examples.max_examples)
@given(st.sampled_from([".vcf", ".bcf", ".bgen", ".sample", ".pgen", ".pvar", ".psam"]), edits)
def test_readers_of_genotypes(genotype_files, suffix, changes):
    fileset = next(own for own in GENOTYPE_FILES if suffix in own)
    for part in fileset:
        raw = (genotype_files / f"whole{part}").read_bytes()
        (genotype_files / f"cut{part}").write_bytes(edited(raw, changes) if part == suffix else raw)
    try:
        cells = th.read(genotype_files / f"cut{fileset[0]}", []).X
    except ValueError as error:
        cells = "cut." in str(error) and np.zeros(1)
    assert cells is not False
    assert not ((cells < 0) | (cells > 2)).any()
