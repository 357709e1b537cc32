"""All that crosses between an analyst and a custodian's server. It is data, and never code."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

# In one request. A column of predictions is a model, but the probabilities of all labels are one.
MOST_MODELS, MOST_COLUMNS = 256, 10_000
LONGEST_NAME = 200

Item = TypeVar("Item")
# A long list of the wrong type is refused at its first entry.
List = Annotated[list[Item], Field(fail_fast=True)]
# With no control character, so that it is only text in a terminal too.
Name = Annotated[
    str, StringConstraints(max_length=LONGEST_NAME, pattern=r"^[^\p{Cc}\p{Zl}\p{Zp}]*$")
]
Whole = Annotated[int, Field(ge=-(2**62), le=2**62)]
Number = float | None  # JSON has no NaN or infinity
MeasureName = Literal[
    "Accuracy",
    "BalancedAccuracy",
    "F1",
    "Precision",
    "Recall",
    "TopK",
    "AUC",
    "LogLoss",
    "Brier",
    "R2",
    "SquaredError",
    "RMSE",
    "AbsoluteError",
    "Cost",
    "Calibration",
    "ScoreReport",
]


class Message(BaseModel):
    """A field that is not listed, such as a seed, is refused."""

    model_config = ConfigDict(
        extra="forbid", strict=True, allow_inf_nan=False, validate_assignment=True
    )


class Packed(Message):
    """A vector of numbers as its bytes, which is quicker than a list and keeps its precision."""

    dtype: Literal["|b1", "<i8", "<f4", "<f8"] = Field(description="As NumPy spells it.")
    base64: str


class Lines(Message):
    """A vector of text, with a line feed between its entries."""

    lines: str


Cells = Annotated[
    Packed | Lines | List[Whole] | List[Number] | List[str] | List[bool],
    Field(union_mode="left_to_right"),
]


class Predictions(Message):
    """Predictions by id; or with no ids, in the order of the holdout."""

    kind: Literal["predictions"] = "predictions"
    name: Name | None = None
    ids: Cells | None = None
    values: List[Cells] = Field(min_length=1, description="A list for each model or label.")
    titles: List[Name] | None = Field(default=None, description="One for each list of values.")
    individuals: Cells | None = Field(
        default=None, description='The IIDs, where ids are "FID IID".'
    )
    by_position: bool = Field(
        default=False, description="Whether ids that do not fit are only a count."
    )
    file: Name | None = None


class Sites(Message):
    """Where some variants lie. Their weights are for `allele`."""

    chromosome: List[Name]
    position: List[Whole]
    allele: List[str]
    other_allele: List[str]


class Columns(Message):
    """Columns by name or number. With their sites, variants are matched as a file of weights is."""

    columns: Annotated[List[Whole] | List[str], Field(union_mode="left_to_right")]
    sites: Sites | None = None
    width: Whole | None = Field(
        default=None, description="Of the matrix that numbers count within."
    )


class CovariateWeights(Message):
    """What covariates add to each score. A level of a category is named like "site=b"."""

    names: List[str]
    weights: List[List[float]]


class Weights(Columns):
    """Linear scores."""

    kind: Literal["linear"]
    name: Name | None = None
    weights: List[List[float]] = Field(min_length=1, description="A list for each score.")
    intercepts: List[float] | None = None
    titles: List[Name] | None = None
    fills: List[float] | None = Field(
        default=None, description="For each column, if a cell is missing."
    )
    covariates: CovariateWeights | None = None
    cutoff: float = 0.0
    fits_target: bool = Field(
        default=False, description="Whether a score is a value, and not log odds."
    )
    is_scaled: bool = True


Model = Predictions | Weights


class Rule(Message):
    """A measure, with those of its arguments that are not models."""

    kind: MeasureName
    average: Literal["binary", "macro", "micro"] | None = None
    positive: bool | Whole | float | Name | None = None
    k: Whole | None = None
    bounds: Annotated[List[float], Field(min_length=2, max_length=2)] | None = None
    cutoffs: Annotated[List[float], Field(max_length=MOST_MODELS)] | None = None
    false_positive: float | None = None
    false_negative: float | None = None
    bins: Annotated[int, Field(ge=0, le=MOST_MODELS)] | None = None
    measure: Literal["r2", "auc"] | None = None
    prevalence: float | None = None


class Measure(Rule):
    """A measure of some models."""

    models: List[Model] = Field(min_length=1, max_length=MOST_MODELS)
    baseline: Model | None = None
    weights: Predictions | Name | None = None
    where: Predictions | Name | None = None


class ColumnQuery(Message):
    """Correlations or means of some columns; by default of all."""

    kind: Literal["Correlations", "Means"]
    columns: Columns | None = None
    bounds: Annotated[List[List[float]], Field(min_length=2, max_length=2)] | None = None


class Request(Message):
    """A request that is sent again, whole, gets the same reply and is charged once."""

    nonce: Name | None = Field(default=None, description="Any new text makes this a new request.")
    trait: Name | Whole | None = None


class Query(Request):
    """The arguments of `query`."""

    query: Measure | ColumnQuery = Field(discriminator="kind")
    guess: List[float] | None = None
    replay: Name | None = None


class Select(Request):
    """The arguments of `select`."""

    measure: Measure
    replay: Name | None = None


class Confirm(Request):
    """The arguments of `confirm`."""

    claim: Measure | Columns
    than: float | None = None
    mixed: bool | None = None


class Answers(Message):
    """The reply to a query. A null is no answer, or an interval or a bound with no end."""

    kind: str
    names: list[str]
    value: list[Number]
    low: list[Number]
    high: list[Number]
    overfit: list[bool]
    least: list[Number]
    greatest: list[Number]
    best: int | None
    leads: bool = Field(description="Whether the best is so by its exact value on the holdout.")
    clipped: bool
    notes: list[str]


class Choice(Message):
    """The reply to a selection or a submission. If the baseline stands, it has no value."""

    kind: str
    count: int
    index: int | None
    name: str
    model: int | None = Field(description="The winner's place among the request's models.")
    output: int | None = Field(description="Its place within that, if that has several.")
    value: Number
    low: Number
    high: Number
    notes: list[str]


class Confirmation(Message):
    """The reply to some claims."""

    index: list[int]
    names: list[str]
    confirmed: list[bool]
    notes: list[str]


class Allowance(Message):
    """An analyst's quota, or what they have spent of it."""

    overfits: int
    nats: float
    requests: int


class Account(Message):
    """The one account of all analysts, and the asker's own part in it. A null is no limit."""

    analyst: str
    holdout_rows: int
    traits: list[str]
    text_labels: bool
    description: str
    overfits: int | None
    queries: int | None
    remaining: int | None
    spent: int
    answered: int
    nats: float
    beta: float
    widening: Number
    quota: Allowance
    used: Allowance


class Standing(Message):
    """A team's best submission."""

    rank: int
    team: str
    model: str
    value: Number
    low: Number
    high: Number
    submissions: int


class Leaderboard(Message):
    """The standings. Once it is closed, they are exact, and of the reserved shard if any."""

    measure: str
    closed: bool
    standings: list[Standing]

    def columns(self) -> dict[str, list[Any]]:
        """Return the standings by columns."""
        fields = Standing.model_fields
        return {field: [getattr(own, field) for own in self.standings] for field in fields}


class Refusal(Message):
    """Why a request got no answer."""

    error: Literal["ValueError", "TypeError", "BudgetExhausted", "LedgerError", "PermissionError"]
    detail: str
