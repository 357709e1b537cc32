from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypedDict, final, type_check_only

from .matrix.block import View
from .matrix.sums import Request, Variables
from .mechanisms.confirmation import Cohort, Family, Shortlist
from .mechanisms.reports import Challenge, Estimand, Report
from .mechanisms.thresholdout import Expected, Observed, Releases, Settings
from .structure.linkage import Stretch
from .support.arrays import Array, Flags, Floats, Hashes, Indices, Rows

VERSION: str
PACKED_TOP: int
PACKED_MISSING: int
DOSAGE_ONE: int
DOSAGE_MISSING: int
KINSHIP_VARIANTS: int
PADDED_PEOPLE: int
UNDECIDED: int
UNLIMITED: int

class Exhausted(RuntimeError): ...

@final
class Account:
    round: int
    nats: float
    overfit_limit: int
    query_limit: int
    overfits_spent: int
    queries_spent: int
    overfits_left: int
    can_answer: bool
    closed: bool
    tallies: dict[str, list[int]]
    forecasts: dict[str, list[float]]
    def __init__(
        self,
        *,
        overfit_limit: int,
        query_limit: int,
        round: int = 0,
        nats: float = 0.0,
        overfits_spent: int = 0,
        queries_spent: int = 0,
        closed: bool = False,
        tallies: Mapping[str, Sequence[int]] = ...,
        forecasts: Mapping[str, Sequence[float]] = ...,
    ) -> None: ...
    def with_limits(self, *, overfit_limit: int, query_limit: int) -> Account: ...

@final
class Answered:
    account: Account
    value: Floats
    overfit: Flags
    cell_low: Floats
    cell_high: Floats
    rate: Floats
    half_width: float

@final
class Intervals:
    low: Floats
    high: Floats

@final
class Opened:
    account: Account
    level: float | None

@final
class Counted:
    account: Account
    counts: Floats

@final
class Levels:
    levels: Floats
    shortlisted: bool

@type_check_only
class Packed(TypedDict):
    codes: Array
    rows: Indices
    columns: Indices
    values: Floats

@type_check_only
class Partialled(TypedDict):
    rank: Floats
    least_pivot: Floats
    spread: Floats
    products: Floats
    squares: Floats

@type_check_only
class Records(TypedDict):
    chromosomes: list[str]
    positions: list[int]
    names: list[str]
    alleles: list[list[str]]
    haploid: list[Array | None]
    dosages: Array

@final
class VcfReader:
    people: list[str]
    def __init__(self, path: Path) -> None: ...
    def batch(self) -> Records | None: ...

def instruction_sets() -> list[str]: ...
def threads() -> int: ...
def calls(view: View, rows: Rows, columns: Indices) -> tuple[Array, bool]: ...
def clump(*, cells: Array, people: int, stretch: Stretch, leads: Indices) -> Indices: ...
def transposed_products(codes: Array, values: Array, vectors: Array) -> Array: ...
def products(codes: Array, values: Array, weights: Array) -> Array: ...
def families(codes: Array, least: float) -> Indices: ...
def hardy_weinberg_log_p(counts: Floats) -> Floats: ...
def logistic_fits(
    *, cells: Floats, design: Floats, target: Floats, effects: Floats, ridge: float
) -> Floats: ...
def recipe_level(*, nats: float, family: Family, beta: float) -> float: ...
def release_figures(*, figures: Floats, account: Account) -> tuple[Floats, Account]: ...
def column_sums(view: View, rows: Rows, request: Request) -> Floats: ...
def merge_sums(
    records: Floats, others: Floats, vectors: int, squared: int, centre: Floats | None
) -> None: ...
def rescale_sums(
    records: Floats, vectors: int, squared: int, offset: Floats, factor: Floats
) -> None: ...
def missing_grams(view: View, rows: Rows, columns: Indices, variables: Variables) -> Floats: ...
def take(view: View, rows: Rows, columns: Indices) -> Floats: ...
def scores(view: View, rows: Rows, columns: Indices, weights: Floats, fill: Floats) -> Floats: ...
def row_hashes(view: View, rows: Rows, first_column: int) -> Hashes: ...
def column_hashes(view: View, rows: Rows, keys: Array) -> Array: ...
def pack(view: View, rows: Rows, low: Floats, step: Floats) -> Packed: ...
def answer(
    *,
    kind: str,
    expected: Expected,
    observed: Observed,
    settings: Settings,
    account: Account,
    exactly: bool,
) -> Answered: ...
def count_values(
    *, training: Floats, training_units: int, holdout: Floats, holdout_units: int, account: Account
) -> Counted: ...
def charge_failure(*, queries: int, overfit: bool, account: Account) -> Account: ...
def intervals(releases: Releases) -> Intervals: ...
def typical_account(*, kind: str, queries: int, overfits: int, batches: int) -> Account: ...
def each_epsilon(*, epsilon: float, overfits: int, delta: float) -> float: ...
def open_query(*, count: int, beta: float, account: Account) -> Opened: ...
def open_final(*, count: int, beta: float, account: Account) -> Opened: ...
def open_claims(*, count: int, beta: float, account: Account) -> Opened: ...
def open_selection(
    *, count: int, challenge: Challenge | None, beta: float, account: Account
) -> Opened: ...
def charge_claims(*, verdicts: Flags, account: Account) -> Account: ...
def charge_choice(*, count: int, account: Account) -> Account: ...
def pilot_units(units: int) -> int: ...
def shuffled(*, count: int, seed: int | None, round: int) -> Indices: ...
def estimand_intervals(*, estimands: Sequence[Estimand], level: float) -> Intervals: ...
def report(*, report: Report, settings: Settings, account: Account, exactly: bool) -> Answered: ...
def foresee_selections(*, count: int, models: int, account: Account) -> Account: ...
def foreseen_errors(*, models: int, beta: float, account: Account) -> float: ...
def column_levels(
    *, shortlist: Shortlist, family: Family, beta: float, account: Account
) -> Levels: ...
def confirm_columns(
    *,
    training: Cohort,
    holdout: Cohort,
    signs: Floats,
    levels: Floats,
    binary: bool,
    skewed: bool,
    covariates: int,
) -> Flags: ...
def charge_columns(*, verdicts: Flags, account: Account) -> Account: ...
def laplace(count: int, seed: int | None = None) -> Floats: ...
def exceeds(margins: Floats, seed: int | None = None) -> Flags: ...
def student_log_p(statistics: Floats, degrees_of_freedom: float | Floats) -> Floats: ...
def fisher_log_p(
    statistics: Floats, numerator: float | Floats, denominator: float | Floats
) -> Floats: ...
def partial_out(
    *, covariates: int, whole: Floats, missing: Floats, products: Floats
) -> Partialled: ...
def saddlepoint_log_p(
    columns: Floats, sizes: Floats, strata: Indices, values: Floats, chances: Floats
) -> Floats: ...
def parse_table(
    body: str,
    offset: int,
    separator: int | None,
    width: int,
    text: Sequence[int],
    missing: Sequence[str],
    first_line: int,
) -> tuple[Floats, int, list[tuple[int, str]]]: ...
def write_table(columns: Sequence[Floats | str], separator: int) -> list[bytes]: ...
def label_hashes(points: Array, key: int) -> Hashes: ...
def label_positions(known: Array, wanted: Array) -> Indices: ...
