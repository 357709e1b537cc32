"""Files of weights and of hits, as other programs write them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import thresholdout as th
from helpers import genotypes, write_bed
from thresholdout.io.lists import read_hits

# Each gives rs2 a weight of 0.5 for T, and rs4 one of 0.25 for C. The data counts T.
WEIGHTS = {
    "bare": "rs2 T 0.5\nrs4 c 0.25\n",
    "semicolons": "ID;A1;score\r\nrs2;T;0.5\r\nrs4;C;0.25\r\n",
    "odds ratios": "SNP A1 OR SE P\nrs2 T 1.6487213 0.1 0.02\nrs4 C 1.2840254 0.2 0.3\n",
    "suffixes": "SNP A1 BETA_HDL SE_HDL P_HDL\nrs2 T 0.5 0.1 0.02\nrs4 C 0.25 0.2 0.3\n",
    "ref and alt": "ID REF ALT BETA\nrs2 C T 0.5\nrs4 T C 0.25\n",
    "SAIGE": "MarkerID Allele1 Allele2 AF_Allele2 BETA\nrs2 C T 0.1 0.5\nrs4 T C 0.2 0.25\n",
    "plink2": "#CHROM ID REF ALT A1 TEST BETA P\n1 rs2 C T T ADD 0.5 0.1\n"
    "1 rs2 C T T age 9 0.1\n1 rs4 C T C ADD 0.25 0.1\n",
    "catalog": "#pgs_id=1\n#trait=HDL, fasting\nrsID\teffect_allele\tother_allele\teffect_weight\n"
    "rs2\tT\tC\t0.5\nrs4\tC\tT\t0.25\n",
    "catalog by position": "#genome_build=GRCh37\nchr_name\tchr_position\teffect_allele\t"
    "other_allele\teffect_weight\tallelefrequency_effect\n1\t20\tT\tC\t0.5\t0.1\n"
    "1\t40\tC\tT\t0.25\t0.2\n",
    "catalog, harmonised": "rsID\tchr_name\tchr_position\teffect_allele\teffect_weight\thm_source\t"
    "hm_chr\thm_pos\n\t1\t720\tT\t0.5\tliftover\t1\t20\nrs44\t1\t740\tC\t0.25\tENSEMBL\t1\t40\n",
    "PRS-CS": "1\trs2\t720\tT\tC\t5.0e-01\n1\trs4\t740\tC\tT\t2.5e-01\n",
    "LDpred": "chrom    pos    sid    nt1    nt2    raw_beta    ldpred_beta\n"
    "chrom_1    20    rs2    T    C    9    5.0e-01\nchrom_1    40    rs4    C    T    9    0.25\n",
    "LDpred2": "chr,pos,a0,a1,beta\n1,20,C,T,0.5\n1,40,T,C,0.25\n",
    "other strand": "ID A1 A2 BETA\nrs2 A G 0.5\nrs4 G A 0.25\n",
    "named by site": "chr1:20:C:T T 0.5\nchr1:40:C:T C 0.25\n",
    "row names": '"","id","counted","w"\n"1","rs2","T",0.5\n"2","rs4","C",0.25\n',
}


@pytest.fixture
def fileset(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)

    def fileset(names=("rs1", "rs2", "rs3", "rs4")):
        X = genotypes(rng, 100, 4)
        sites = {"bp_position": [10, 20, 30, 40], "allele_1": ["T"] * 4, "allele_2": ["C"] * 4}
        path = write_bed(Path("c.bed"), X, sid=list(names), chromosome=["1"] * 4, **sites)
        # The trait goes against the weights, so that a refit would show.
        return th.read(path, rng.random(100) - X[:, 1]), X

    return fileset


def saved(text):
    Path("list.txt").write_text(text)
    return Path("list.txt")


@pytest.mark.parametrize("text", [*WEIGHTS.values(), None], ids=[*WEIGHTS, "workbook"])
def test_weights_keep_their_sign_and_scale(text, fileset):
    data, X = fileset()
    if text is None:
        table = pd.DataFrame({"ID": ["rs2", "rs4"], "A1": ["T", "C"], "BETA": [0.5, 0.25]})
        table.to_excel("list.xlsx", index=False)
    score = th.read_score(saved(text) if text else "list.xlsx", data)
    expected = 0.5 * X[:, 1] - 0.25 * X[:, 3]
    assert_allclose(
        np.ravel(score.predict(data)), expected - expected.mean() + data.y.mean(), atol=1e-6
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rs2 T 0.5\nrs2 T 0.5\n", "more than once"),
        ("rs2 G 0.5\n", "other alleles than the data for 'rs2'"),
        ("ID A1 A2 BETA\nrs2 T G 0.5\n", "other alleles"),
        ("ID A1 OR\nrs2 T -0.5\n", "must be positive"),
        ("ID A1 SE P\nrs2 T 0.5 0.1\n", "headed BETA or OR"),
        ("rs2 T inf\n", "infinite"),
        ("rs9 T 1\n", "none of the names"),
    ],
)
def test_weights_that_are_refused(text, message, fileset):
    with pytest.raises(ValueError, match=message):
        th.read_score(saved(text), fileset()[0])


@pytest.mark.parametrize(
    "text",
    [
        "rs4\r\nrs1\r\nrs3\r\nrs4\r\n",
        "rs4, rs1,\nrs3\n",
        "SNP\nrs4\nrs1\nrs3\n",
        '"x"\n"rs4"\n"rs1"\n"rs3"\n',
        ",0\n0,rs4\n1,rs1\n2,rs3\n",
        "CHR SNP P\n1 rs4 0.1\n1 rs1 0.2\n1 rs3 0.3\n",
    ],
)
def test_lists_of_hits(text, fileset):
    assert read_hits(saved(text), fileset()[0].variants).tolist() == [3, 0, 2]


def test_variants_that_share_a_name(fileset):
    data, _ = fileset([".", ".", "rs3", "."])
    found = th.screen(data)
    found.select([3, 1]).write("hits.csv")
    assert read_hits(Path("hits.csv"), data.variants).tolist() == [3, 1]
    with pytest.raises(ValueError, match="more than one column is named"):
        read_hits(saved(".\n"), data.variants)
    with pytest.warns(UserWarning, match="set-all-var-ids"):
        (score := found.score(1)).write("weights.tsv")
    assert Path("weights.tsv").read_text().startswith("ID\tA1\ttop_1\n1:20:C:T\tT\t")
    assert_allclose(th.read_score("weights.tsv", data).weights, score.weights, rtol=1e-6)


def test_an_export_for_plink2_has_tabs_under_any_name(fileset):
    th.screen(fileset()[0]).score(1).write("weights.csv")
    assert Path("weights.csv").read_text().startswith("ID\tA1\ttop_1\nrs2\tT\t")
