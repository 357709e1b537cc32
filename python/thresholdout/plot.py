"""Plots. Each function returns a Matplotlib figure."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .support.arrays import Array, Flags, Floats, Indices
from .support.checks import extra
from .support.text import counted

with extra("plot"):
    from matplotlib import pyplot
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#777777"
# Users' names are text, even with dollar signs in them.
VERBATIM = {"parse_math": False}
# An axis has room for this many names, and a figure for about this many lines side by side.
MOST_NAMED, MOST_LINES = 40, 2000


def _figure(
    width: float, height: float, rows: int = 1, columns: int = 1, **options: Any
) -> tuple[Figure, Any]:
    figure, axes = pyplot.subplots(
        rows, columns, figsize=(width, height), layout="constrained", **options
    )
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _with_legend(figure: Figure, axes: Any = None) -> Figure:
    """Put the legend of one panel, or of all, below them, where it covers no data."""
    found = (own.get_legend_handles_labels() for own in ([axes] if axes else figure.axes))
    entries = {label: handle for own in found for handle, label in zip(*own, strict=True)}
    columns = 4 if figure.get_figwidth() > 6 else 2
    figure.legend(
        entries.values(), entries, frameon=False, loc="outside lower center", ncols=columns
    )
    return figure


def screen(
    index: Indices,
    log10_p: Floats,
    confirmed: Flags,
    chromosome: Array,
    position: Indices,
    tested: int,
    inflation: float,
    trait: str,
    names: Array | None,
) -> Figure:
    """Draw Manhattan and QQ plots. A column with no place has the position 0 or less.

    If none has one, `names` label them in their order.
    """
    figure, (manhattan, qq) = _figure(12, 4, 1, 2, width_ratios=[3, 1], sharey=True)
    strength, dots = -log10_p, {"marker": ".", "markersize": 4, "linestyle": "", "rasterized": True}
    # Variants with no position would pile up in one place, and look like a peak.
    placed = (position > 0) & (chromosome != "0")
    x, shaded = index.astype(float), np.zeros(len(index), bool)
    if placed.any():
        x[:] = np.nan
        x[placed], shaded[placed] = _genome(
            manhattan, index[placed], chromosome[placed], position[placed]
        )
        unplaced = f" ({counted(int((~placed).sum()), 'variant')} with no position not shown)"
        manhattan.set_xlabel("chromosome" + unplaced * (not placed.all()))
        manhattan.axhline(-math.log10(5e-8), color=ORANGE, linewidth=1, label="genome-wide, 5e-8")
    elif names is not None:
        x = np.arange(len(names), dtype=float)
        manhattan.set_xticks(x, names, rotation=45, ha="right", **VERBATIM)
    else:
        manhattan.set_xlabel("column")
    for colour, own in ((BLUE, ~shaded), (GREY, shaded)):
        manhattan.plot(x[own], strength[own], color=colour, **dots)
    bonferroni = -math.log10(0.05 / max(tested, 1))
    manhattan.axhline(bonferroni, color=ORANGE, linewidth=1, linestyle=":", label="Bonferroni 5%")
    if confirmed.any():
        manhattan.plot(
            x[confirmed], strength[confirmed], "D", color=GREEN, markersize=5, label="confirmed"
        )
    manhattan.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), ncols=3)
    manhattan.set_ylabel("-log10 p")
    manhattan.set_title(trait, loc="left", **VERBATIM)
    observed = np.sort(strength[~np.isnan(strength)])[::-1]
    expected = -np.log10((np.arange(len(observed)) + 0.5) / max(tested, 1))
    qq.plot(expected, observed, color=BLUE, **dots)
    qq.axline((0, 0), slope=1, color=GREY, linewidth=1)
    qq.set(xlabel="expected -log10 p", title=f"inflation factor {inflation:.2f}")
    return figure


def _genome(
    axes: Any, index: Indices, chromosome: Array, position: Indices
) -> tuple[Floats, Flags]:
    """Lay the chromosomes out on an axis. Return each variant's place, and whether it is shaded."""
    names, which = np.unique(chromosome, return_inverse=True)
    x, shaded, start, ticks = np.empty(len(index)), np.empty(len(index), bool), 0.0, {}
    members = np.split(np.argsort(which, kind="stable"), np.cumsum(np.bincount(which))[:-1])
    for count, at in enumerate(np.argsort([index[own].min() for own in members])):
        own = members[at]
        span = max(np.ptp(position[own]), 1)
        x[own], shaded[own] = start + position[own] - position[own].min(), count % 2
        ticks[start + span / 2] = names[at]
        start += 1.04 * span
    shown, rotation = list(ticks)[:: math.ceil(len(ticks) / 30)], 90 * (max(map(len, names)) > 3)
    axes.set_xticks(
        shown, [ticks[tick] for tick in shown], fontsize=8, rotation=rotation, **VERBATIM
    )
    return x, shaded


def replication(
    training: Sequence[Floats], holdout: Sequence[Floats], confirmed: Flags, label: str, trait: str
) -> Figure:
    """Draw one side's effects against the other's. Each side is its effects and standard errors."""
    figure, axes = _figure(5.5, 5.5)
    (x, x_se), (y, y_se) = training, holdout
    for own, colour, words in (
        (~confirmed, GREY, "not confirmed"),
        (confirmed, GREEN, "confirmed"),
    ):
        if own.any():
            bars = {"xerr": 1.96 * x_se[own], "yerr": 1.96 * y_se[own], "elinewidth": 0.5}
            axes.errorbar(x[own], y[own], fmt="o", markersize=4, color=colour, label=words, **bars)
    axes.axline((0, 0), slope=1, color=BLUE, linewidth=1, label="equal effects")
    axes.axhline(0, color=GREY, linewidth=0.5)
    axes.set(xlabel=f"{label} in training", ylabel=f"{label} in the holdout")
    axes.set_title(f"{trait}, with 95% intervals", **VERBATIM)
    return _with_legend(figure)


def components(scores: Floats, variances: Floats, others: Floats | None) -> Figure:
    """Draw principal components in pairs, with any projected people, and their variances."""
    pairs = [(at, at + 1) for at in (0, 2) if at + 1 < len(variances)]
    figure, grid = _figure(4 + 4 * len(pairs), 4, 1, len(pairs) + 1, squeeze=False)
    *panels, scree = grid[0]
    dots = {"marker": ".", "markersize": 3, "linestyle": "", "alpha": 0.6, "rasterized": True}
    for axes, pair in zip(panels, pairs, strict=True):
        for own, colour, label in ((scores, BLUE, "training"), (others, ORANGE, "projected")):
            if own is not None:
                axes.plot(*own[:, pair].T, color=colour, label=label, **dots)
        axes.set(xlabel=f"PC{pair[0] + 1}", ylabel=f"PC{pair[1] + 1}")
    if panels and others is not None:
        panels[0].legend(
            frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, markerscale=3
        )
    scree.bar(np.arange(1, len(variances) + 1), variances, color=GREY)
    scree.xaxis.get_major_locator().set_params(integer=True)
    scree.set(xlabel="component", ylabel="variance")
    return figure


def answers(given: Any, title: str) -> Figure:
    """Draw each answer with its interval."""
    figure, axes = _figure(7, 4)
    at = np.arange(len(given))
    _intervals(axes, given, at, at)
    if len(given) <= MOST_NAMED:
        axes.set_xticks(at, given.names, rotation=45, ha="right", **VERBATIM)
    axes.set_ylabel(title)
    return _with_legend(figure)


def _intervals(axes: Any, given: Any, places: Indices, x: Array) -> None:
    """Draw some answers, coloured by their source. Of very many, neighbours share one line."""
    starts = np.arange(0, len(places), -(-len(places) // MOST_LINES))
    low, high = (
        end.reduceat(own[places], starts)
        for end, own in ((np.fmin, given.low), (np.fmax, given.high))
    )
    values, overfit, few = given.value[places], given.overfit[places], len(places) <= MOST_NAMED
    dots = {"marker": "o" if few else ".", "linestyle": "", "rasterized": not few}
    for own, colour, label in (
        (~overfit & ~np.isnan(values), BLUE, "echoes the guess"),
        (overfit, ORANGE, "from the holdout"),
    ):
        if own.any():
            axes.plot(x[own], values[own], color=colour, label=label, **dots)
    axes.vlines(
        x[starts], *_bounded(values, low, high), color="#bbbbbb", zorder=1, label="interval"
    )


def _bounded(values: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Let an interval with no end reach well past all else, since it would not be drawn at all."""
    known = np.concatenate([values, low, high])
    known = known[np.isfinite(known)]
    least, most = (known.min(), known.max()) if len(known) else (0, 0)
    room = most - least or 1
    return np.maximum(low, least - room), np.minimum(high, most + room)


def _named_numbers(names: Array) -> Floats:
    return np.array([float(name.rpartition(" ")[2]) for name in names])


def guarded_calibration(given: Any, title: str) -> Figure:
    """Draw a guard's mean in each bin against the prediction."""
    if len(given) <= 2:
        return answers(given, title)
    figure, axes = _figure(5.5, 5)
    predicted = _named_numbers(given.names[2:])
    ends = predicted[[0, -1]]
    axes.plot(ends, ends, color=GREY, linestyle="--", label="perfect")
    # No line is drawn, as its intercept may be a guess while its slope is the holdout's.
    title += f": slope {given.value[1]:.2f}, in [{given.low[1]:.2f}, {given.high[1]:.2f}]"
    _intervals(axes, given, np.arange(2, len(given)), predicted)
    axes.set(xlabel="predicted", ylabel="observed", title=title)
    return _with_legend(figure)


def guarded_costs(given: Any, title: str) -> Figure:
    """Draw a guard's mean cost at each cutoff."""
    figure, axes = _figure(6, 4)
    _intervals(axes, given, np.arange(len(given)), _named_numbers(given.names))
    axes.set(xlabel="cutoff", ylabel="mean cost", title=title)
    return _with_legend(figure)


def score_report(given: Any, title: str) -> Figure:
    """Draw a panel for each measure, of the covariates, the score, both and the increment."""
    measures, _, parts = np.char.partition(given.names.astype(str), ", ").T
    shown = list(dict.fromkeys(measures[parts != ""].tolist()))
    figure, grid = _figure(2.5 + 3 * len(shown), 4, 1, len(shown), squeeze=False)
    for axes, measure in zip(grid[0], shown, strict=True):
        at = np.flatnonzero(measures == measure)
        _intervals(axes, given, at, np.arange(len(at)))
        axes.set_xticks(np.arange(len(at)), parts[at])
        axes.set(ylabel=measure, xlim=(-0.5, len(at) - 0.5))
    return _with_legend(figure)


def choice(name: str, value: float, low: float, high: float, kind: str, count: int) -> Figure:
    """Draw a winner's value and interval. A baseline that stands has neither."""
    figure, axes = _figure(6, 1.8)
    axes.hlines(0, *_bounded(*np.array([[value], [low], [high]])), color=GREY)
    axes.plot(value, 0, "o", color=ORANGE)
    axes.set_yticks([0], [name], **VERBATIM)
    models = counted(count, "model")
    axes.set(xlabel=kind, title=f"Best of {models}")
    if np.isnan(value):
        axes.set(title=f"The baseline stands: of {models}, none led its {kind}")
        axes.set_axis_off()
    return figure


def verdicts(names: Array, confirmed: Flags, strength: Floats | None) -> Figure:
    """Draw which claims are confirmed, at their strength in training if that is known."""
    figure, axes = _figure(7, 4)
    at = np.arange(len(names))
    for own, colour, words in (
        (~confirmed, GREY, "not confirmed"),
        (confirmed, GREEN, "confirmed"),
    ):
        height = 1 * confirmed if strength is None else strength
        axes.plot(at[own], height[own], "o", markersize=4, color=colour, label=words)
    if strength is None:
        axes.set_yticks([0, 1], ["no", "yes"])
    axes.set(
        xlabel="place in the list", ylabel="confirmed" if strength is None else "training -log10 p"
    )
    if len(names) <= MOST_NAMED:
        axes.set_xticks(at, names, rotation=45, ha="right", **VERBATIM)
        axes.set_xlabel("")
    return _with_legend(figure)


def folds(seen: Sequence[float], unseen: Floats) -> Figure:
    """Draw each fit's R2 on its own rows, and on the others."""
    figure, axes = _figure(6, 4)
    at = np.arange(1, len(unseen) + 1)
    axes.vlines(at, seen, unseen, color="#bbbbbb", zorder=1)
    axes.plot(at, seen, "o", color=BLUE, label="rows that it was fitted on")
    axes.plot(at, unseen, "o", color=ORANGE, label="other rows")
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.set(xlabel="fit", ylabel="R2")
    return _with_legend(figure)


def budget(log: Mapping[str, list[Any]], limit: int | None, widening: list[float]) -> Figure:
    """Draw what has been spent, and how wide that makes the next interval, round by round."""
    figure, (overfits, nats, width) = _figure(7, 6, 3, 1, sharex=True)
    for axes, values, label in (
        (overfits, [0, *log["overfits_spent"]], "overfits spent" + f" of {limit}" * bool(limit)),
        (nats, [0, *log["nats"]], "nats released"),
        (width, widening, "next interval on a model,\nover an ordinary one"),
    ):
        axes.step([0, *log["round"]], values, where="post", color=BLUE)
        axes.set(ylabel=label, ylim=(0, None))
    width.axhline(1, color=GREY, linewidth=1, linestyle=":")
    for axis in (width.xaxis, overfits.yaxis):
        axis.get_major_locator().set_params(integer=True)
    width.set_xlabel("round")
    return figure


def steps(history: Mapping[str, Any]) -> Figure:
    """Draw the training R2 after each step of a search."""
    figure, axes = _figure(7, 1.5 + 0.3 * len(history["term"]))
    colours = [
        {"forced": GREY, "entered": BLUE, "refused": ORANGE}[outcome]
        for outcome in history["outcome"]
    ]
    labels = [
        term if outcome == "entered" else f"{term} ({outcome})"
        for term, outcome in zip(history["term"], history["outcome"], strict=True)
    ]
    axes.barh(history["step"], history["r2"], color=colours)
    axes.set_yticks(history["step"], labels, **VERBATIM)
    axes.invert_yaxis()
    axes.set_xlabel("training R2 after the step")
    return figure


def costs(cutoff: Floats, cost: Floats, cheapest: float) -> Figure:
    """Draw the total cost by cutoff."""
    figure, axes = _figure(6, 4)
    order = np.argsort(cutoff)
    axes.plot(cutoff[order], cost[order], color=BLUE)
    axes.plot(cheapest, cost.min(), "o", color=ORANGE, label=f"cheapest: {cheapest:.4g}")
    axes.yaxis.set_major_formatter("{x:,.10g}")
    axes.set(xlabel="cutoff", ylabel="total cost")
    return _with_legend(figure)


def calibration(
    intercept: float, slope: float, predicted: Floats, observed: Floats, se: Floats
) -> Figure:
    """Draw observed against predicted."""
    figure, axes = _figure(5, 4.5)
    ends = predicted[[0, -1]]
    axes.plot(ends, ends, color=GREY, linestyle="--", label="perfect")
    axes.plot(ends, intercept + slope * ends, color=ORANGE, linewidth=1, label=f"slope {slope:.2f}")
    axes.errorbar(
        predicted, observed, 2 * se, fmt="o", color=BLUE, label="bin means, 2 standard errors"
    )
    axes.set(xlabel="predicted", ylabel="observed")
    return _with_legend(figure)


def experiment(sizes: Any, cases: Mapping[str, Any]) -> Figure:
    """Draw the demo's accuracy by size, for a plain holdout and for the guard."""
    figure, grid = _figure(10, 6.5, 2, 2, sharex=True, sharey=True)
    for row, (case, outcome) in zip(grid, cases.items(), strict=True):
        for axes, title, curves in zip(
            row, ("plain holdout", "Thresholdout"), (outcome.plain, outcome.guarded), strict=True
        ):
            for values, colour, label in zip(
                curves.mean(axis=0),
                (BLUE, ORANGE, GREEN),
                ("training", "reported", "fresh data"),
                strict=True,
            ):
                axes.plot(sizes, values, ".-", color=colour, label=label)
            axes.set_title(f"{case}: {title}")
        row[1].fill_between(
            sizes,
            *outcome.band.mean(axis=0),
            color=ORANGE,
            alpha=0.15,
            linewidth=0,
            label="95% interval",
        )
        row[0].set_ylabel("accuracy")
    for axes in grid[1]:
        axes.set_xlabel("columns in the classifier")
    return _with_legend(figure, grid[0, 1])
