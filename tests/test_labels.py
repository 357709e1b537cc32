"""Hashes and searches of ids, against plain Python. Ledgers and splits rest on the hashes."""

import csv

import numpy as np
import xxhash
from hypothesis import given, settings
from hypothesis import strategies as st

from thresholdout.data.samples import Ids
from thresholdout.data.vectors import is_among, positions, split_text
from thresholdout.io.write import write_table
from thresholdout.support.hashing import hash_labels

seeded = settings(derandomize=True, deadline=None, database=None)
letters = st.characters(min_codepoint=1) | st.sampled_from('0aB ß\ud800",\t\n')
few = st.lists(st.text("ab\U0001f600", max_size=3))
keys = st.integers(0, 2**64 - 1)


def words(alphabet=letters):
    return st.lists(st.text(alphabet, max_size=300), min_size=1)


@seeded
@given(words(), keys)
def test_a_label_s_hash_is_the_xxh3_of_its_utf8(labels, key):
    expected = [xxhash.xxh3_64_intdigest(own.encode(errors="surrogatepass"), key) for own in labels]
    for array in (np.array(labels), np.array(labels, ">U400"), np.repeat(labels, 2)[::2]):
        assert hash_labels(array, key).tolist() == expected


@seeded
@given(few, few)
def test_a_search_finds_the_first_place(known, wanted):
    expected = [known.index(own) if own in known else -1 for own in wanted]
    assert positions(np.array(known, str), np.array(wanted, str)).tolist() == expected


def test_a_search_of_many_ids():
    order = np.random.default_rng(0).permutation(300_000)
    assert np.array_equal(positions(np.arange(300_000).astype(str), order.astype(str)), order)


@seeded
@given(st.lists(keys), st.lists(keys))
def test_hashes_among_others(known, others):
    values = [*others, *known[::2]]
    found = is_among(np.array(values, np.uint64), np.array(known, np.uint64))
    assert found.tolist() == [own in known for own in values]


@seeded
@given(words() | words(st.characters(min_codepoint=1, max_codepoint=127)))
def test_loose_ids(labels):
    expected = [own.strip().casefold().lstrip("0") for own in labels]
    assert Ids(np.array(labels)).loose().tolist() == expected


@seeded
@given(words(st.characters(min_codepoint=1, codec="utf-8")))
def test_a_column_of_text_splits_whole(cells):
    assert split_text("".join(f"{own}\0" for own in cells))[0].tolist() == cells


@seeded
@given(st.lists(st.tuples(st.text('a"\t\n\r é'), st.floats(allow_nan=False)), min_size=1))
def test_a_table_reads_back_to_eight_digits(tmp_path_factory, rows):
    names, numbers = zip(*rows, strict=True)
    path = tmp_path_factory.mktemp("table") / "t.tsv"
    write_table(path, {"name": names, "x": numbers}, for_plink=True)
    with path.open(newline="", encoding="utf-8") as file:
        _, *found = csv.reader(file, delimiter="\t")
    assert tuple(row[0] for row in found) == names
    np.testing.assert_allclose([float(row[1]) for row in found], numbers, rtol=5.1e-8)
