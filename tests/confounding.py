"""Cohorts with ancestry and relatives. Run this file for the table in docs/guarantees.md."""

import sys
import tempfile
from pathlib import Path

import numpy as np

import thresholdout as th
from helpers import write_bed

PEOPLE, VARIANTS, CHROMOSOMES, SHORTLIST = 2000, 4400, 22, 100
FST = 0.02


def mixtures(rng, shares, variants=VARIANTS):
    """Return the calls of people who have these shares of the first of two ancestries."""
    mean = rng.uniform(0.1, 0.9, variants)
    one, other = rng.beta(mean * (1 - FST) / FST, (1 - mean) * (1 - FST) / FST, (2, variants))
    chances = (np.outer(shares, one) + np.outer(1 - shares, other)).astype(np.float32)
    return (rng.random((2, *chances.shape), np.float32) < chances).sum(axis=0, dtype=np.int8)


def sibships(rng, size, people=PEOPLE, variants=VARIANTS):
    """Return the calls of siblings, who inherit runs of 50 variants, and each one's family."""
    family = np.arange(people) // size
    parents = rng.random((2, 2, family[-1] + 1, variants)) < rng.uniform(0.1, 0.9, variants)
    picks = (rng.random((2, people, variants // 50)) < 0.5).repeat(50, axis=2)
    return np.where(picks, parents[0][:, family], parents[1][:, family]).sum(0, np.int8), family


def standard(values):
    return (values - values.mean()) / values.std()


def by_ancestry(rng, shares):
    return mixtures(rng, shares), lambda: 0.5 * standard(shares) + rng.standard_normal(PEOPLE)


def by_family(rng, size):
    X, family = sibships(rng, size)
    return X, lambda: 0.7 * rng.standard_normal(PEOPLE)[family] + rng.standard_normal(PEOPLE)


def rare_cases(design):
    def cohort(rng):
        X, liability = design(rng)
        return X, lambda: 1.0 * ((own := liability()) > np.quantile(own, 0.95))

    return cohort


# Each gives calls, and a function that draws a trait which no variant affects.
DESIGNS = {
    "Two ancestries": lambda rng: by_ancestry(rng, np.arange(PEOPLE) % 2),
    "A cline": lambda rng: by_ancestry(rng, rng.random(PEOPLE)),
    **{f"Sibships of {size}": lambda rng, size=size: by_family(rng, size) for size in (2, 10, 50)},
}
DESIGNS |= {
    f"{name}, 5% cases": rare_cases(DESIGNS[name]) for name in ("Two ancestries", "Sibships of 10")
}


def written(path, X):
    """Write calls as a fileset, with the variants far apart on 22 chromosomes."""
    at = np.arange(X.shape[1])
    chromosome = (1 + at * CHROMOSOMES // len(at)).astype(str)
    return write_bed(path, X, chromosome=chromosome, bp_position=1 + 10**5 * at)


def confirmed(data, seed, candidates=None):
    """Return the hits of the plain test and of the default, among the top of a plain screen."""
    train, holdout = data.split(seed=seed)
    found = th.screen(train)
    top = (found if candidates is None else found.select(candidates)).top(SHORTLIST)
    return [
        th.Thresholdout(train, holdout, restart=True).confirm(top, mixed=mixed).hits
        for mixed in (False, None)
    ]


def false_hits(design, runs, folder):
    """Return the counts of both tests in each run. Every tenth run has new people."""
    counts = []
    for run in range(runs):
        if run % 10 == 0:
            X, trait = design(np.random.default_rng(run))
            bed = written(folder / f"{run}.bed", X)
        counts.append(list(map(len, confirmed(th.read(bed, trait()), run))))
    return np.array(counts)


def false_hits_of(bed, runs):
    """The same for real genotypes: the odd chromosomes make the trait, and the even are tested."""
    people = len(Path(bed).with_suffix(".fam").read_text().splitlines())
    rng, data = np.random.default_rng(0), th.read(bed, np.arange(people))
    odd, even = (data.variants.on(*map(str, range(first, 23, 2))) for first in (1, 2))
    counts = []
    for run in range(runs):
        cells = data.take(rng.choice(odd, 200, replace=False))
        genetic = standard(np.nan_to_num(cells - np.nanmean(cells, 0)) @ rng.standard_normal(200))
        own = th.read(bed, genetic + rng.standard_normal(people))
        counts.append(list(map(len, confirmed(own, run, even))))
    return np.array(counts)


def true_hits(runs, folder, *, binary=False):
    """Count the causal variants that both tests confirm, in unrelated people of one ancestry."""
    rng = np.random.default_rng(0)
    X = mixtures(rng, np.ones(PEOPLE))
    bed, counts = written(folder / "unrelated.bed", X), np.zeros(2)
    for run in range(runs):
        causal = rng.choice(VARIANTS, 10, replace=False)
        share = 0.3 if binary else 0.15
        y = share**0.5 * standard(X[:, causal] @ (1 / X[:, causal].std(axis=0)))
        y += (1 - share) ** 0.5 * rng.standard_normal(PEOPLE)
        hits = confirmed(th.read(bed, 1.0 * (y > 0.5) if binary else y), run)
        counts += [np.isin(causal, own).mean() for own in hits]
    return counts / runs


def main(runs="200", bed=None):
    def show(name, counts):
        cells = (f"{own.mean():.2f}; {np.mean(own > 0):.1%}" for own in counts.T)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        for name, design in DESIGNS.items():
            show(name, false_hits(design, int(runs), Path(folder)))
        if bed:
            show(bed, false_hits_of(bed, int(runs)))
        for binary in (False, True):
            print("Power", binary, true_hits(int(runs), Path(folder), binary=binary))


if __name__ == "__main__":
    main(*sys.argv[1:])
