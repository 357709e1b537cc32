"""Lists of people, variants and regions to keep or to leave out."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..data.dataset import Dataset
from ..data.variants import Variants, chromosome_name
from ..data.vectors import as_text, as_vector
from ..support.arrays import Array, Flags
from ..support.text import listed
from .lists import has_cells, read_cells, read_listing
from .words import figure

# A file, a word, or a list of files or words.
Listed = str | int | os.PathLike[str] | Sequence[Any] | Array | None

REGION = re.compile(r"(\w+)(?::([\d.,_e+]+)\s*([km]b?)?\s*-\s*([\d.,_e+]+)\s*([km]b?)?)?", re.I)
UNITS = {"": 1, "k": 1e3, "m": 1e6}
# A word like this is taken for a file, so that a missing one is reported as that.
FILE_NAME = re.compile(r".*(/.*|\.(txt|tsv|csv|gz|xlsx|fam|psam|ids?|in|out|snplist|list|bed))")


class Subset(NamedTuple):
    """The arguments of `read` that choose among the people and the variants."""

    keep: Listed
    remove: Listed
    extract: Listed
    exclude: Listed
    chromosomes: Listed
    regions: Listed
    exclude_regions: Listed

    def of(self, data: Dataset) -> Dataset:
        """Return the rows and columns that pass, with the rest counted."""
        for option, given in self._asdict().items():
            if given is None:
                continue
            files, words = _files_and_words(given)
            data = data.replace(files=(*data.files, *(path.resolve() for path in files)))
            is_kept = option not in ("remove", "exclude", "exclude_regions")
            reason = f"{'not in' if is_kept else 'in'} {option}"
            if option in ("keep", "remove"):
                data = data.keep(_people(data, files, words) == is_kept, reason)
                continue
            find = _named if option in ("extract", "exclude") else _within
            data = data.keep_columns({reason: find(data.variants, files, words) == is_kept})
        return data


def _files_and_words(given: Any) -> tuple[list[Path], list[str]]:
    items: Any = [given] if isinstance(given, str | int | os.PathLike) else given
    files, words = [], []
    for item in items.names if hasattr(items, "variants") else items:
        word = os.fspath(item) if isinstance(item, os.PathLike) else str(item)
        path = Path(word).expanduser()
        # Asking the file system about each of a million ids would take seconds.
        is_file = len(items) < 100 and (FILE_NAME.fullmatch(word) or os.path.isfile(path))
        if is_file or isinstance(item, os.PathLike):
            files.append(path)
        else:
            words.append(word)
    return files, words


def _people(data: Dataset, files: list[Path], words: list[str]) -> Flags:
    """Tell who is listed. A list may name people whom the data lacks, but not only those."""
    if (ids := data.samples.origin.ids) is None:
        raise ValueError("keep= and remove= need data that has ids")
    labels = as_text(ids.labels)
    individuals = labels if ids.individuals is None else ids.individuals
    lists = {str(path): read_cells(path) for path in files}
    lists |= {"the list": [as_vector(words)]} if words else {}
    chosen = np.zeros(len(labels), bool)
    for name, columns in lists.items():
        # A header names nobody. An FID stands before its IID, and may equal it.
        forms = [(individuals, cells) for cells in columns[:2]] + [
            (labels, cells) for cells in columns[:1]
        ]
        pairs = [columns[0] + gap + columns[1] for gap in " _"] if len(columns) > 1 else []
        paired = np.isin(labels, pairs)
        alone = max((np.isin(*form) for form in forms), key=np.count_nonzero, default=paired)
        own = paired if paired.any() else alone
        if columns and not own.any():
            raise ValueError(
                f"no id of {name} is in the data: it has {listed(columns[:2][-1], 2)}, and the "
                f"data has {listed(labels, 2)}"
            )
        chosen |= own
    return chosen[data.rows]


def _named(variants: Variants, files: list[Path], words: list[str]) -> Flags:
    names = set(words)
    for path in filter(has_cells, files):  # plink2 may leave a list empty.
        names.update(read_listing(path, variants).names)
    return np.array([name in names for name in variants.of().tolist()])


def _within(variants: Variants, files: list[Path], words: list[str]) -> Flags:
    if variants.sites is None:
        raise ValueError("chromosomes and regions are for a file of genotypes")
    regions = [own for word in words for own in _regions(word)]
    regions += [own for path in files for own in _read_regions(path)]
    inside = np.zeros(variants.count, bool)
    for chromosome in {region[0] for region in regions}:
        starts, ends = np.sort([own[1:] for own in regions if own[0] == chromosome], axis=0).T
        columns = variants.on(chromosome)
        at = variants.positions[columns]
        inside[columns] = np.searchsorted(starts, at, "right") > np.searchsorted(ends, at)
    return inside


def _regions(text: str) -> Iterator[tuple[str, float, float]]:
    """Yield the regions of text like "1-22,X" or "6:25-35Mb". A comma in a number parts none."""
    for word in re.split(r"[,;]\s*(?!\d{3}(?![\d:]))", text.strip()):
        if run := re.fullmatch(r"(?:chr)?(\d{1,3})\s*-\s*(?:chr)?(\d{1,3})", word, re.IGNORECASE):
            for number in range(int(run[1]), int(run[2]) + 1):
                yield chromosome_name(str(number)), -np.inf, np.inf
            continue
        parts = REGION.fullmatch(word)
        if parts and parts[2] is None:
            yield chromosome_name(word), -np.inf, np.inf
            continue
        ends = [np.nan]
        if parts:
            units = (parts[3] or parts[5] or "", parts[5] or "")
            numbers = (figure(re.sub("[,_]", "", own)) for own in parts.group(2, 4))
            ends = [own * UNITS[unit[:1].lower()] for own, unit in zip(numbers, units, strict=True)]
        if not (parts and ends[0] <= ends[1]):
            raise ValueError(
                f"{word!r} is not a chromosome, or a region like '6:25000000-35000000'"
            )
        yield chromosome_name(parts[1]), round(ends[0]), round(ends[1])


def _read_regions(path: Path) -> Iterator[tuple[str, float, float]]:
    """Yield regions with both ends included. A UCSC .bed counts its starts from 0."""
    columns = read_cells(path)
    if len(columns) < 3:
        yield from (own for cells in columns[:1] for word in cells for own in _regions(str(word)))
        return
    for line, (chromosome, *words) in enumerate(zip(*columns[:3], strict=True)):
        start, end = (figure(str(word)) for word in words)
        if start <= end:
            yield chromosome_name(str(chromosome)), start + (path.suffix.lower() == ".bed"), end
        elif line or start > end:
            raise ValueError(f"{path}: a region needs a chromosome, a start and a later end")
