"""VCF and BCF, whose records the Rust core parses."""

from collections.abc import Iterator
from pathlib import Path

from .. import _core
from ..matrix.genotypes import Dosages
from .cache import Batch, Site, converted
from .fileset import Fileset
from .source import Layout


def read_vcf(path: Path, layout: Layout) -> Fileset:
    """Read a file through its cache. A person's DS takes the place of their GT."""
    if layout.sample_file is not None:
        raise ValueError(f"{path} names its own people, so leave out sample_file=")
    return converted(path, layout, _convert)


def _convert(path: Path) -> tuple[list[str], Iterator[Batch]]:
    reader = _core.VcfReader(path)
    return reader.people, _batches(reader, len(reader.people))


def _batches(reader: "_core.VcfReader", people: int) -> Iterator[Batch]:
    while own := reader.batch():
        sites = map(Site, own["chromosomes"], own["positions"], own["names"], own["alleles"])
        yield Batch(
            list(sites), Dosages(own["dosages"].reshape(-1, people), people), own["haploid"]
        )
