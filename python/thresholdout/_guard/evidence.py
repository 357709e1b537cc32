"""The bets behind `confirm`. `docs/guarantees.md` shows why they hold their level."""

import numpy as np

from .. import _core
from .._data.association import associate
from .._data.covariates import clip_wide
from .._data.dataset import Dataset
from .._queries.base import Claims, Quiet, Study, playing_order, unit_means, unit_weights
from .._support import slices
from .._types import Flags, Floats, Indices

BLOCK_CELLS = 1 << 20


def training_t(train: Dataset) -> Floats:
    if "t" not in train._memory:
        associate(train)
    return np.asarray(train._memory["t"][0])


def rank_shares(t: Floats, columns: Indices) -> Floats:
    """Shares of beta that fall as 1 / (training rank), and sum to 1 over all columns."""
    ranks = np.empty(len(t))
    ranks[np.argsort(-np.abs(t), kind="stable")] = np.arange(1, len(t) + 1)
    return np.asarray(1 / (ranks[columns] * (1 / ranks).sum()))


def is_top(t: Floats, columns: Indices) -> bool:
    """Whether these distinct columns are the strongest in training."""
    return bool(np.sort(np.abs(t[np.isfinite(t)]))[-len(columns)] <= np.abs(t[columns]).min())


def require_room_for_covariates(study: Study) -> None:
    covariates = len(study.train._adjustment.names)
    if 2 * (covariates + 1) > study.holdout._unit_count:
        raise ValueError(
            f"{covariates} covariates need twice as many independent rows or groups in the "
            f"holdout, which has {study.holdout._unit_count}; is a covariate nested in the groups?"
        )


def column_verdicts(study: Study, columns: Indices, signs: Floats, levels: Floats) -> Flags:
    """Whether each column goes with the target on the holdout, in the direction of its sign."""
    train, holdout, _ = study
    response = train._response
    # Residuals depend on each other, which adds this much to the variance of their sum.
    levels = levels / (1 - len(train._adjustment.names) / holdout._unit_count)
    with Quiet():
        y = np.nan_to_num(
            clip_wide(response.encode(holdout.y), *response.range), nan=response.numbers.mean()
        )
        held = _Table(
            holdout, y, train._adjustment.apply(holdout._covariates, len(holdout)), response.binary
        )
    trained = (
        None
        if train.groups is None
        else _Table(train, response.numbers, train._adjustment.basis, response.binary)
    )
    verdicts = []
    for part in slices(len(columns), BLOCK_CELLS // max(len(train), len(holdout))):
        x = train.take(columns[part])
        mean, low, high = np.nanmean(x, axis=0), np.nanmin(x, axis=0), np.nanmax(x, axis=0)
        scale = signs[part] / (high - low)
        with Quiet():
            cells = np.nan_to_num(clip_wide(holdout.take(columns[part]), low, high) - mean) * scale
            gains, risks, variances = held.games(cells, levels[part])
            if trained is not None:
                # How much of a row's variance survives the mean over its group.
                seen, _, forecast = trained.games(np.nan_to_num(x - mean) * scale, levels[part])
                variances *= np.maximum(seen.var(axis=0) / forecast.mean(axis=0), 1e-3)
            verdicts.append(_play(gains, risks, variances, levels[part]))
    return np.concatenate(verdicts)


class _Table:
    """One set of rows, at which bets on its target are placed."""

    def __init__(self, data: Dataset, y: Floats, covariates: Floats, binary: bool) -> None:
        self.data, self.binary = data, binary
        self.order = playing_order(data._unit_count)
        self.root = np.sqrt(np.reshape(unit_weights(data), (-1, 1)))
        # Centring by the training fit would leave an error that does not shrink with the holdout.
        vectors, sizes, _ = np.linalg.svd(
            self.root * np.column_stack([np.ones(len(y)), covariates]), full_matrices=False
        )
        self.basis = vectors[:, sizes > 1e-9 * sizes[0]]
        left = self._residual(y[:, None])
        self.y = left / left.std() if left.std() > 1e-9 * np.abs(y).max() else np.zeros_like(left)

    def _residual(self, values: Floats) -> Floats:
        return np.asarray(values - (self.basis / self.root) @ ((self.basis * self.root).T @ values))

    def _by_unit(self, values: Floats) -> Floats:
        return unit_means(values, self.data)[self.order]

    def games(self, cells: Floats, levels: Floats) -> tuple[Floats, Floats, Floats]:
        """The gains, risks and variances of each unit, in the order of play."""
        x, y = self._residual(cells), self.y
        x[:, np.abs(x).max(axis=0) < 1e-9] = 0
        squares = self._by_unit(x * x)
        if not self.binary:
            # The fewer units carry a column, the larger each bet, and the less risk it can bear.
            carriers = squares.sum(axis=0) ** 2 / (squares * squares).sum(axis=0)
            limit = np.clip(np.nan_to_num(0.6 * np.sqrt(carriers / (2 * levels))), 0.5, 3)
            y = self._residual(np.clip(y, -limit, limit))
        # Under the null, the next unit's target is a fair draw from those still to come.
        to_come = (
            np.cumsum(self._by_unit(y)[::-1], axis=0)[::-1]
            / np.arange(len(self.order), 0, -1)[:, None]
        )
        up, down = self._by_unit(np.maximum(x, 0)), self._by_unit(np.maximum(-x, 0))
        gains = self._by_unit(x * y) - (up - down) * to_come
        risks = up * (to_come - y.min(axis=0)) + down * (y.max(axis=0) - to_come)
        return gains, np.abs(risks), squares * y.var(axis=0)


def claim_verdicts(claims: Claims, than: float, greater: bool, level: float) -> Flags:
    """Whether the population's mean of each claim is beyond `than`."""
    sign = 1 if greater else -1
    gains = sign * (claims.holdout[playing_order(len(claims.holdout))] - than)
    risks = np.maximum(than - claims.low if greater else claims.high - than, 0)
    floor = np.square(claims.high - claims.low) / len(claims.training)
    variances = np.maximum(np.square(claims.training - than).mean(axis=0), floor)
    return _play(gains, risks, variances, np.full(len(risks), level))


def _play(gains: Floats, risks: Floats, variances: Floats, levels: Floats) -> Flags:
    by_claim = (
        np.ascontiguousarray(np.broadcast_to(part, gains.shape).T)
        for part in (gains, risks, variances)
    )
    return _core.play(next(by_claim), next(by_claim), next(by_claim), levels)
