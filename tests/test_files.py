import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import thresholdout as th
from helpers import genotypes, ols_t, write_bed

CLEAN = "id,age,kind,y\n007,41.5,a,1.25\n7,NA,b,2\n08,30,a,3.5\n9,52,b,-4\n"
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "  "),
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Survey of 2020, first wave\n\n" + CLEAN,
    "padded": "Survey,,,,\n,,,,\n" + CLEAN.replace("\n", ",\n") + ",,,,\n",
    "totals": CLEAN + "Total,123.5,,2.75\n\n",
    "empty rows": CLEAN.replace("\n", "\n\n"),
    "letter case": CLEAN.replace("id", "ID").replace(",y", ",Y").replace("NA", "n/a"),
    "spaced": CLEAN.replace(",", " , "),
    "row names": CLEAN.replace("id,", ""),
    "trailing commas": CLEAN.replace("\n", ",\n").replace("y,", "y"),
    "comments": "# from the clinic, 2020\n" + CLEAN.replace("\n08", "\n# second day\n08"),
    "means": CLEAN + "Mean,41.17,,0.69\n",
    "concatenated": CLEAN.replace("\n08", "\nid,age,kind,y\n08"),
    "from R": '"age" "kind" "y"\n"007" 41.5 "a" 1.25\n"7" NA "b" 2\n"08" 30 "a" 3.5\n'
    '"9" 52 "b" -4\n',
    "quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
}


@pytest.mark.parametrize("text", FORMS.values(), ids=list(FORMS))
@pytest.mark.parametrize("suffix", [".csv", ".TSV.gz"])
def test_tables_as_people_save_them(text, suffix, tmp_path):
    path = tmp_path / f"table{suffix}"
    path.write_bytes(gzip.compress(text.encode()) if suffix.endswith("gz") else text.encode())
    data = th.read(path, target="y")
    assert list(data.ids) == ["007", "7", "08", "9"]
    assert list(data.columns) == ["age", "kind=a", "kind=b"]
    assert_array_equal(data.X, [[41.5, 1, 0], [np.nan, 0, 1], [30, 1, 0], [52, 0, 1]])
    assert_array_equal(data.y, [1.25, 2, 3.5, -4])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"a,y\n", "no rows"),
        (b"a,y\n1,2\n3,4\n5\n6,7\n", "line 4 has 1 fields"),
        (b"a,y,y\n1,2,3\n", "more than one column is named 'y'"),
        (b"a;y\n1,234;1\n5,678;2\n", "decimals or thousands"),
        (b"a,y\n1,1\n2,1\n3,1\n4,1\n5,1\n<6,1\n", "also holds '<6'"),
        ("a,y\n1,2\n".encode("utf-16"), "UTF-8"),
        (b"a,y\n5%,1\n0.06,2\n7%,3\n", "also holds '5%'"),
        (b"a,y\n1,0\n2,1\n3,-\n4,1\n", "also holds '-'"),
        (b'a,b,y\n1,"tall,2\n2,short,3\n3,tall,4\n4,"short",5\n', "line 2 opens a quote"),
        (b"a,y\n0.5,2,3\n1.5,4,5\n", "one field fewer"),
        (b"id,a,y\np,1,2\nq,3,4\nTotal,9,9\n", "labelled 'Total'"),
        (b"id,y\np,1\nq,3\nSubtotal,4\nr,2\nSubtotal,2\nTotal,6\n", "labelled 'Total'"),
        (b"a,b,y\ncm,kg,s\n1,2,3\n4,5,6\n7,8,9\n", "if it holds units"),
        (b"##fileformat=VCFv4.3\n#CHROM\tPOS\ty\n1\t2\t3\n", "VCF"),
        (b"a,b\n1,2\n", "no column 'y'"),
    ],
)
def test_a_bad_table_is_named(content, message, tmp_path):
    (tmp_path / "bad.csv").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        th.read(tmp_path / "bad.csv", target="y")


def test_a_late_fraction_in_a_wide_table(tmp_path, rng):
    frame = pd.DataFrame(rng.integers(0, 3, (12, 100_000)).astype(str)).add_prefix("v")
    frame.iloc[-1, 5] = "1.5"
    (tmp_path / "wide.tsv").write_text(
        "\n".join(map("\t".join, [frame.columns, *frame.to_numpy()]))
    )
    assert_array_equal(th.read(tmp_path / "wide.tsv").X, frame.to_numpy().astype(float))


@pytest.mark.parametrize("form", ["columns", "parquet", "npy", "headerless"])
def test_other_layouts_with_a_target_file(form, tmp_path, rng):
    frame = pd.DataFrame(rng.random((30, 4)), [f"s{at}" for at in range(30)], list("abcd"))
    target = pd.Series(rng.random(30), frame.index, name="y").rename_axis("sample")
    options = {}
    if form == "columns":
        frame.T.rename_axis("gene").to_csv(path := tmp_path / "x.tsv", sep="\t")
        options = {"samples": "columns"}
    elif form == "parquet":
        frame.to_parquet(path := tmp_path / "x.parquet")
    elif form == "npy":
        np.save(path := tmp_path / "x.npy", frame.to_numpy())
    else:
        np.savetxt(path := tmp_path / "x.txt", frame.to_numpy())
    (target[::-1] if form in ("columns", "parquet") else target).to_csv(tmp_path / "y.csv")
    data = th.read(path, tmp_path / "y.csv", **options)
    assert_allclose(data.X, frame)
    assert_allclose(data.y, target)


@pytest.fixture
def cohort(tmp_path, rng):
    X, y = genotypes(rng, 203, 30, missing=0.05), rng.standard_normal(203)
    people = {"fid": [f"f{at // 2}" for at in range(203)], "iid": ["007", "7"] * 101 + ["007"]}
    places = {"chromosome": ["scaffold_1"] * 30, "bp_position": np.arange(30) - 9}
    return write_bed(tmp_path / "c.bed", X, pheno=y.astype(str), **people, **places), X, y, people


def test_a_bed_with_its_own_trait(cohort):
    path, X, y, _ = cohort
    fam = path.with_suffix(".fam")
    lines = [line.split() for line in fam.read_text().splitlines()]
    lines[0][5], lines[1][5] = "NA", "-9"
    fam.write_text(
        "".join(" \t ".join(line + ["extra"] * (at % 2)) + "\r\n" for at, line in enumerate(lines))
        + "\n"
    )
    data = th.read(path.with_suffix(""))
    found = th.screen(data)
    assert (data.dropped, data.groups) == ({"no target": 2}, None)
    assert_allclose(found.t, ols_t(X[2:], y[2:]), rtol=1e-9)
    table = found.to_frame()
    assert_allclose(table["frequency"], np.nanmean(X[2:], 0) / 2)
    assert_allclose(table["missing"], np.isnan(X[2:]).mean(0), atol=1e-12)
    assert table.loc[0, ["chromosome", "position", "allele"]].tolist() == ["scaffold_1", -9, "A1"]


@pytest.mark.parametrize("header", ["#FID IID", "FID\tIID", None])
def test_side_files_are_joined_on_both_ids(header, cohort, rng, tmp_path):
    path, X, _, people = cohort
    status, age, site = (
        rng.integers(1, 3, 203),
        rng.normal(50, 5, 203),
        rng.choice(list("abc"), 203),
    )
    status[5], status[6] = 0, -9

    def write(name, titles, columns, rows):
        lines = [
            " ".join(str(column[at]) for column in [*people.values(), *columns])
            for at in rng.permutation(rows)
        ]
        (tmp_path / name).write_text(
            "\n".join(
                [f"{header} {titles}"] * bool(header) + [*lines, "f999 1" + " 1" * len(columns)]
            )
        )
        return tmp_path / name

    data = th.read(
        path,
        write("p.txt", "status", [status], range(3, 203)),
        covariates=write("c.txt", "age site", [age, site], range(202)),
    )
    assert data.unmatched == {"p.txt": (3, 1), "c.txt": (1, 1)}
    assert data.dropped == {"no target": 5, "missing covariate": 1}
    rows = data.rows
    assert_array_equal(data.y, status[rows] - 1)
    assert_allclose(
        th.screen(data).t,
        ols_t(X[rows], data.y, np.column_stack([age, site == "b", site == "c"])[rows]),
        atol=1e-6,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("FID IID y\nf0 7 1\nf0 7 2\n", "more than once"),
        ("FID IID y\na b 1\n", "no id of"),
        ("IID y\n7 1\n", "ambiguous"),
    ],
)
def test_a_join_that_cannot_be_made(text, message, cohort, tmp_path):
    (tmp_path / "p.txt").write_text(text)
    with pytest.raises(ValueError, match=message):
        th.read(cohort[0], tmp_path / "p.txt")


def test_one_file_a_chromosome(tmp_path, rng):
    X, y = genotypes(rng, 50, 33), rng.standard_normal(50)
    for at in range(11):
        write_bed(tmp_path / f"chr{at + 1}.bed", X[:, 3 * at : 3 * at + 3])
    assert_allclose(th.screen(th.read(tmp_path / "chr*.bed", y)).t, ols_t(X, y))
    write_bed(tmp_path / "chr4.bed", X[:, :3], iid=np.arange(50).astype(str))
    with pytest.raises(ValueError, match="same people"):
        th.read(tmp_path / "chr*.bed", y)


@pytest.mark.parametrize(
    ("suffix", "damage", "message"),
    [
        (".bed", lambda raw: raw[:-1], "truncated"),
        (".bed", lambda raw: b"PK" + raw[2:], "magic number"),
        (".bed", lambda raw: raw[:2] + b"\0" + raw[3:], "person-major"),
        (".bim", lambda raw: raw.split(b"\n", 1)[1], "29 variants"),
        (".bim", lambda raw: raw.replace(b"-9", b"?"), "position '\\?'"),
        (".fam", lambda raw: raw.split(b"\n", 4)[4], "199 people"),
        (".fam", lambda raw: raw.split(b"\n", 1)[1], "more people than"),
        (".fam", lambda raw: raw + b"new 1 0 0 1 2\n", "fewer people than"),
        (".bim", lambda raw: raw.replace(b"sid3", b"sid 3"), "line 3"),
        (".fam", lambda raw: b"a b c\n" + raw, "line 1"),
    ],
)
def test_a_damaged_fileset(suffix, damage, message, cohort):
    part = cohort[0].with_suffix(suffix)
    part.write_bytes(damage(part.read_bytes()))
    with pytest.raises(ValueError, match=message):
        th.read(cohort[0])


def test_the_mouse_scan_matches_plink2_to_its_printed_digits(mouse):
    expected = pd.read_csv(mouse.with_name("plink2_cd8_given_sex.csv.gz"))
    found = th.screen(th.read(mouse, covariates="sex"))
    assert (list(found.names), list(found.allele), found.rows) == (
        list(expected["ID"]),
        list(expected["A1"]),
        1410,
    )
    assert_array_equal(found.skipped == "constant", expected["ERRCODE"] != ".")
    for ours, theirs in {"effect": "BETA", "se": "SE", "t": "T_STAT", "p": "P"}.items():
        assert_allclose(getattr(found, ours), expected[theirs], rtol=5.1e-6)


def test_written_text_stays_text(tmp_path, rng):
    names = ["=1+1", "@cmd", "-x", "-", "a\tb", 'say "hi"', "é"]
    found = th.screen(th.Dataset(rng.random((20, 7)), rng.random(20), columns=names))
    found.write(tmp_path / "hits.tsv")
    table = pd.read_csv(tmp_path / "hits.tsv", sep="\t")
    assert list(table["name"]) == ["'=1+1", "'@cmd", "'-x", *names[3:]]
    assert_allclose(table["p"], found.p, rtol=1e-7)
    assert [path.name for path in tmp_path.iterdir()] == ["hits.tsv"]


def test_one_file_or_frame_of_traits_and_covariates(cohort, tmp_path, rng):
    path, _, y, people = cohort
    status = np.where(y > 0, "case", "control")
    columns = {"status": status, "IID": people["iid"], "age": rng.random(203), "FID": people["fid"]}
    frame = pd.DataFrame({**columns, "bmi": rng.random(203)})[::-1]
    frame.to_csv(tmp_path / "all.csv")
    frame[["FID", "IID", "status"]].to_csv(
        tmp_path / "bare.txt", sep=" ", header=False, index=False
    )
    for source in (tmp_path / "all.csv", frame):
        data = th.read(path, source, traits="status", covariates=source, covariate_names="age")
        assert_array_equal(data.y, y > 0)
        assert "1 covariate" in repr(data)
    assert_array_equal(th.read(path, tmp_path / "bare.txt").y, y > 0)


def test_one_long_cell_does_not_widen_the_others(tmp_path):
    notes = ["a" * 2000 + "1", "a" * 2000 + "2"] * 2 + ["short"] * 30_000
    pd.DataFrame({"note": notes, "y": range(len(notes))}).to_csv(tmp_path / "t.csv", index=False)
    data = th.read(tmp_path / "t.csv", "y")
    assert data.features.table["note"].nbytes < 10**7
    assert (data.shape[1], data.frame.note.tolist()) == (3, notes)
