"""HTML reprs, plots and progress."""

import html.parser
import sys

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import thresholdout as th
from thresholdout.support import progress

NAME = "<b onclick=x>$a_{$&"


@pytest.fixture(scope="module")
def results():
    data = th.simulate(seed=7)
    train, holdout = th.Dataset(data.X, {NAME: data.y}, columns=[NAME, *"bcdefghij"]).split()
    guard, found, model = (
        th.Thresholdout(train, holdout, analyst=NAME),
        th.screen(train),
        th.stepwise(train),
    )
    prices = {"false_positive": 1, "false_negative": 3, "positive": 0}
    named = [
        found,
        model,
        guard.select(th.R2({NAME: model})),
        guard.query(th.Correlations()),
        guard.confirm(found.top(5)),
        guard.confirm([NAME]),
    ]
    others = [
        guard.query(th.Calibration(model)),
        guard.query(th.Cost(model, [-1, 0, 1], **prices)),
        guard.select(th.R2(model.first(0), baseline=model)),
        guard.query(th.ScoreReport(found.score(2))),
        th.cross_validate(train, 3),
        th.costs(train.y, model.predict(train), **prices),
        th.calibration(train.y, model.predict(train)),
    ]
    named += [guard.replicate(found.top(5)), guard.budget]
    guard.release()
    return named, others


def test_html_has_the_words_of_the_text_and_no_markup_of_the_users(results):
    named, others = results
    for result in (*named, *others):
        tags, words, parser = set(), [], html.parser.HTMLParser()
        parser.handle_starttag, parser.handle_data = (
            lambda tag, _, tags=tags: tags.add(tag),
            words.append,
        )
        parser.feed(result._repr_html_())
        assert tags <= {"div", "p", "strong", "table", "thead", "tbody", "tr", "th", "td"}
        assert set(repr(result).split()) <= set(" ".join(words).split())
        assert (NAME in " ".join(words)) == any(result is own for own in named)


def test_each_result_has_a_plot_whose_legend_covers_no_data(results):
    for result in (*results[0], *results[1]):
        figure = result.plot()
        figure.canvas.draw()
        legends = [*figure.legends, *filter(None, (axes.get_legend() for axes in figure.axes))]
        for box in (legend.get_window_extent() for legend in legends):
            assert not any(box.overlaps(axes.get_window_extent()) for axes in figure.axes)
            assert 0 <= box.x0 < box.x1 <= figure.bbox.x1
        pyplot.close(figure)


def test_a_guarded_calibration_is_drawn_against_the_predictions(results):
    answers = results[1][0]
    axes = answers.plot().axes[0]
    drawn = np.vstack([line.get_xydata() for line in axes.lines[1:]])
    assert_allclose(np.sort(drawn[:, 1]), np.sort(answers.value[2:]))
    assert_allclose(drawn[:, 0], drawn[:, 1], atol=0.3)
    pyplot.close("all")


@pytest.mark.parametrize(("watched", "patience"), [(True, 0), (True, 60), (False, 0)])
def test_only_a_long_call_that_is_watched_shows_progress(watched, patience, monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", patience)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: watched)
    th.cross_validate(th.simulate(), 2)
    shown = capsys.readouterr().err
    assert ("Cross-validating" in shown, "Searching" in shown) == (watched and not patience, False)


def test_a_selection_among_other_libraries_models_shows_progress(monkeypatch, capsys):
    guard = th.Thresholdout(*th.simulate().split())
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    guard.select(th.R2([lambda X: X[:, 0], lambda X: X[:, 1]]))
    assert "Selecting" in capsys.readouterr().err
