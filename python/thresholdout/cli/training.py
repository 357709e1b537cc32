"""Commands that search files, or the training rows of a study."""

from pathlib import Path
from typing import Any

import click

import thresholdout as th

from ..support.progress import showing
from ..support.text import counted
from .options import (
    adjusting,
    filtering,
    given,
    linkage_options,
    names_option,
    note,
    output_option,
    protect,
    reading,
    report,
    save,
    trait_option,
    write,
)


def _open(
    files: tuple[str, ...], options: dict[str, Any], *, needs_target: bool = True
) -> tuple["th.Dataset", "th.Study | None"]:
    """Return all rows of a file; or a study's training rows, and the study."""
    if len(files) == 1 and Path(files[0]).is_dir() and th.Study.exists(files[0]):
        if given(options):
            raise click.UsageError(
                f"a study has fixed its own --{next(iter(given(options))).replace('_', '-')}"
            )
        study = th.Study(files[0])
        protect(study.budget.files)
        with showing("Reading"):
            data = study.guard.train
        note(f"Training rows: {data}")
        return data, study
    filters = {name: options.pop(name) for name in ("maf", "geno", "hwe")}
    with showing("Reading"):
        data = th.read(files, **given(options)).filter(**filters)
    protect(data.files)
    if needs_target and not data.traits:
        raise ValueError(f"{files[0]} has no target of its own; name one with --target")
    note(data)
    return data, None


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...|STUDY")
@reading
@filtering
@adjusting
@output_option("--out", "Write a row for every column to this .tsv or .csv.")
@output_option("--ssf", "Write summary statistics as GWAS-SSF to this .tsv or .tsv.gz.")
@output_option("--loci", "Clump, and write each lead and its members to this .tsv or .csv.")
@click.option("--p", type=float, help="The greatest p of a lead; 5e-8 by default.")
@linkage_options
@output_option("--plot", "Draw Manhattan and QQ plots in this image.")
def screen(
    files: tuple[str, ...],
    out: Path | None,
    ssf: Path | None,
    loci: Path | None,
    plot: Path | None,
    **options: Any,
) -> None:
    """Test every column against the target.

    Scans all rows of a FILE (.bed, .pgen, .vcf, .bcf, .bgen, .npy, .csv, .tsv, .xlsx, .parquet), or
    the training rows of a STUDY. With several traits, --ssf, --loci and --plot are numbered.
    """
    clumping = given(
        {name.removeprefix("max_"): options.pop(name) for name in ("p", "max_r2", "kb")}
    )
    if clumping and loci is None:
        raise click.UsageError("--p, --max-r2 and --kb are for --loci")
    mixed, pcs = options.pop("mixed"), options.pop("pcs")
    data, study = _open(files, options)
    if study is not None and not (mixed is pcs is None):
        raise click.UsageError("a study has fixed its own --mixed and --pcs")
    if pcs:
        with showing("Finding components"):
            data = th.pca(data, pcs).adjust(data)
        note(f"With {counted(pcs, 'principal component')} among the covariates")
    with showing("Screening"):
        found = th.screen(data, mixed=bool(mixed)) if study is None else study.screen()
        summary = repr(found)
    write(found, out)
    click.echo(summary)
    screens = {0: found} if isinstance(found, th.Screen) else dict(enumerate(found.values(), 1))
    for number, own in screens.items():
        if ssf:
            own.write_ssf(_numbered(ssf, number))
            note(f"Wrote {_numbered(ssf, number)}")
        if loci:
            write(own.clump(**clumping), _numbered(loci, number))
        if plot:
            save(own.plot(), _numbered(plot, number))


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...|STUDY")
@reading
@filtering
@click.option("--pcs", type=int, metavar="N", help="How many; 10 by default.")
@output_option("--out", "Write each person's components to this .tsv or .csv.")
@output_option("--plot", "Draw the first components in this image.")
def pca(
    files: tuple[str, ...], pcs: int | None, out: Path | None, plot: Path | None, **options: Any
) -> None:
    """Find the principal components of genotypes, which show their ancestry.

    Uses all rows of a FILE, or the training rows of a STUDY.
    """
    data, study = _open(files, options, needs_target=False)
    with showing("Finding components"):
        found = th.pca(data, **given({"count": pcs})) if study is None else study.pca(pcs)
    click.echo(found)
    write(found, out)
    if plot:
        save(found.plot(), plot)


def _numbered(path: Path, number: int) -> Path:
    """Put a number other than 0 before the suffix, which may end in .gz."""
    suffix = "".join(path.suffixes[-2:]) if path.suffix == ".gz" else path.suffix
    return path.with_name(f"{path.name.removesuffix(suffix)}.{number}{suffix}") if number else path


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...|STUDY")
@reading
@filtering
@trait_option
@click.option("--interactions", is_flag=True, help="Try every product of two columns.")
@click.option(
    "--chosen-interactions", is_flag=True, help="Try products with the chosen columns only."
)
@click.option(
    "--test", type=click.Choice(["robust", "classical"]), default="robust", help="The entry test."
)
@click.option("--alpha", default=0.05, help="A term enters at p below alpha / candidates.")
@click.option("--max-terms", type=int, help="The most terms in all.")
@names_option("--force", "Terms to start from.", "TERMS")
@click.option("--folds", type=int, help="Also cross-validate the whole search in this many folds.")
@click.option(
    "--validate", is_flag=True, help="In a study, ask the holdout for the R2 of each size."
)
@click.option("--select", is_flag=True, help="Or ask only for the best size, which costs far less.")
@output_option("--out", "Write the coefficients to this .tsv or .csv.")
@output_option("--plot", "Draw the steps in this image.")
def stepwise(
    files: tuple[str, ...],
    interactions: bool,
    chosen_interactions: bool,
    trait: str | None,
    folds: int | None,
    validate: bool,
    select: bool,
    out: Path | None,
    plot: Path | None,
    **options: Any,
) -> None:
    """Build a regression by forward selection.

    Searches all rows of a FILE, or the training rows of a STUDY.
    """
    search = {name: options.pop(name) for name in ("test", "alpha", "max_terms", "force")}
    search["interactions"] = "chosen" if chosen_interactions else interactions
    data, study = _open(files, options)
    if trait is None and len(data.traits) > 1:
        raise click.UsageError(f"choose a trait with --trait: {', '.join(data.traits)}")
    data = data.trait(trait or 0)
    if (validate or select) and study is None:
        raise click.UsageError("--validate and --select need a study, which has a holdout")
    with showing("Searching"):
        model = th.stepwise(data, **search)
        validation = None if folds is None else th.cross_validate(data, folds, **search)
    click.echo(model if validation is None else f"{model}\n\n{validation}")
    write(model, out)
    if plot:
        save(model.plot(), plot)
    if (validate or select) and study is not None:
        click.echo()
        report(study.validate(model, trait=trait, select=select), study.budget)
