"""Simulations that the tests assert on. Run as a script, it prints the tables in the docs."""

import numpy as np
from scipy import stats

import thresholdout as th

ROWS = 2000


class Plain:
    """An ordinary holdout: exact means, with a normal interval that is Bonferroni in each batch."""

    def __init__(self, train, holdout, seed):
        self.holdout = holdout

    def ask(self, function, guess=None):
        values = function(self.holdout.X, self.holdout.y).reshape(ROWS, -1)
        mean = values.mean(0)
        margin = stats.norm.isf(0.025 / len(mean)) * 0.5 / np.sqrt(ROWS)
        return mean, mean - margin, mean + margin


class Ours:
    settings = ()

    def __init__(self, train, holdout, seed):
        self.guard = th.Thresholdout(
            train, holdout, th.Budget(None), seed=seed, **dict(self.settings)
        )

    def ask(self, function, guess=None):
        answers = self.guard.query(function, bounds=(0, 1), guess=guess)
        return answers.value, answers.low, answers.high


class Paper(Ours):
    """The constants of the paper's experiment, with Laplace noise of the same variance."""

    settings = (("threshold", 4 / np.sqrt(ROWS)), ("noise", 1 / np.sqrt(2 * ROWS)))


# Each analyst gets `ask(function, truth, guess)`, over columns and labels that are fair coins.
# It ends by asking for the accuracy of a vote among the columns, whose truth is one half.
def agreement(X, y):
    return y[:, None] == X


def vote(ask, leaning):
    # The small extra weight breaks ties, by a column that is as fair as the rest.
    weights = np.sign(leaning) + 0.5 * (np.arange(len(leaning)) == 0)
    return ask(lambda X, y: np.sign(X @ weights) == y, 0.5)


def majority(ask, train):
    """Trusts each answer that differs from the training value."""
    answers = ask(agreement, 0.5)
    return vote(
        ask, (answers - 0.5) * ~np.isclose(answers, agreement(train.X, train.y).mean(0), 0, 1e-9)
    )


def on_the_threshold(ask, train):
    """Guesses so that each test is a coin that the holdout decides."""
    guess = 0.5
    for _ in range(20):  # Find the threshold, on a query whose answer is known.
        guess += 0.005
        if ask(lambda X, y: np.full((len(y), X.shape[1]), 0.5), 0.5, guess).mean() < guess - 0.01:
            break
    answers = ask(agreement, 0.5, guess)
    return vote(ask, np.where(np.isclose(answers, guess, 0, 1e-9), 1, answers - 0.5))


def constant_in_training(ask, train):
    """Hides each query's variance, by making it one half on the training rows."""
    weights = np.random.default_rng(0).random(train.shape[1])
    known = np.round(train.X @ weights, 6)

    def hidden(X, y):
        return np.where(np.isin(np.round(X @ weights, 6), known)[:, None], 0.5, agreement(X, y))

    return vote(ask, ask(hidden, 0.5) - 0.5)


def one_at_a_time(ask, train):
    """Asks about each column alone, with a guess of one half."""
    answers = [ask(lambda X, y, at=at: X[:, at] == y, 0.5, 0.5)[0] for at in range(train.shape[1])]
    return vote(ask, np.array(answers) - 0.5)


ANALYSTS = [majority, on_the_threshold, constant_in_training, one_at_a_time]


def attack(analyst, mechanism, seed, columns=2000):
    """The error of the last answer, its half-width, and whether every interval held."""
    rng = np.random.default_rng(seed)
    sets = [
        th.Dataset(rng.choice(np.float32([-1, 1]), (columns, ROWS)).T, rng.choice([-1, 1], ROWS))
        for _ in range(2)
    ]
    oracle, held, widths = mechanism(*sets, seed), [], []

    def ask(function, truth, guess=None):
        value, low, high = oracle.ask(function, guess)
        held.append(((low <= truth) & (truth <= high)).all())
        widths.append((high[0] - low[0]) / 2)
        return value

    error = analyst(ask, sets[0])[0] - 0.5
    return error, widths[-1], all(held)


def boosting(seed, *, plain=False, count=100):
    """Asks the accuracy of random predictions, and then of their vote. Its truth is one half.

    Returns what `attack` does.
    """
    rng = np.random.default_rng(seed)
    board, tried = (
        Board(rng.choice([-1, 1], ROWS), seed, plain),
        rng.choice([-1, 1], (count + 1, ROWS)),
    )
    leanings = np.array([board.query(own) for own in tried]) - 0.5
    return board.query(np.where(leanings @ tried > 0, 1, -1)) - 0.5, board.half_width, board.held


def hill_climber(seed, *, plain=False, count=200):
    """Flips a few predictions at a time, and keeps what `select` accepts.

    Returns what `attack` does.
    """
    rng = np.random.default_rng(seed)
    board, best = Board(rng.choice([-1, 1], ROWS), seed, plain), rng.choice([-1, 1], ROWS)
    value = board.query(best)
    for rows in np.array_split(np.arange(ROWS), count):
        new = best.copy()
        new[rows] *= -1
        if (better := board.challenge(new, best)) is not None:
            best, value = new, better
    return value - 0.5, board.half_width, board.held


class Board:
    """Judges predictions of labels that are fair coins, by a guard or by a `plain` holdout."""

    def __init__(self, y, seed, plain):
        self.y, self.plain, self.held, self.half_width = y, plain, True, None
        self.guard = th.Thresholdout(
            None, th.Dataset(None, y), th.Budget(None), seed=seed, restart=True
        )

    def _told(self, value, low, high):
        self.held, self.half_width = self.held and low <= 0.5 <= high, (high - low) / 2
        return value

    def query(self, predicted):
        if self.plain:
            value, margin = np.mean(predicted == self.y), 0.98 / np.sqrt(ROWS)
            return self._told(value, value - margin, value + margin)
        answer = self.guard.query(th.Accuracy(th.Predictions(predicted)))
        return self._told(answer.value[0], answer.low[0], answer.high[0])

    def challenge(self, new, best):
        if self.plain:
            return self.query(new) if (new - best) @ self.y > 0 else None
        choice = self.guard.select(th.Accuracy(th.Predictions(new), baseline=th.Predictions(best)))
        return self._told(choice.value, choice.low, choice.high) if choice else None


def confirmation_power(errors, *, first, runs, rows=2000, frequency=None, columns=10_000):
    """How often the column of training rank 50, at `errors` standard errors, is confirmed.

    Returns that for the guard, and for a holdout spent once on 50 columns with Bonferroni.
    """
    rng, wins = np.random.default_rng(0), []

    def column():
        if frequency is None:
            return rng.standard_normal(rows)
        return rng.binomial(2, frequency, rows) / np.sqrt(2 * frequency * (1 - frequency))

    X, y = np.zeros((2, columns, rows), np.float32), rng.standard_normal(rows)
    X[0, :50] = [column() + y * (2 if at < 49 else 0.2) for at in range(50)]
    train = th.Dataset(X[0].T, y)
    for _ in range(runs):
        X[1, 49] = column()
        target = X[1, 49] * errors / np.sqrt(rows) + rng.standard_normal(rows)
        guard = th.Thresholdout(train, th.Dataset(X[1].T, target), restart=True)
        if not first:
            guard.query(th.Means([0]))
        plain = stats.pearsonr(X[1, 49], target, alternative="greater").pvalue < 0.05 / 50
        wins.append([guard.confirm(np.arange(50)).confirmed[49], plain])
    return np.mean(wins, axis=0)


if __name__ == "__main__":
    for analyst in ANALYSTS:
        for mechanism in (Plain, Paper, Ours):
            error, width, held = np.mean(
                [attack(analyst, mechanism, seed) for seed in range(40)], 0
            )
            print(
                f"{analyst.__name__:21} {mechanism.__name__:6} {error:.3f} {width:.3f} {held:.0%}"
            )
    for analyst in (boosting, hill_climber):
        for plain in (True, False):
            error, width, held = np.mean([analyst(seed, plain=plain) for seed in range(40)], 0)
            print(f"{analyst.__name__:21} {plain=} {error:.3f} {width:.3f} {held:.0%}")
    for errors in (2.5, 3, 3.5, 4, 4.5, 5):
        first, plain = confirmation_power(errors, first=True, runs=1000)
        later, _ = confirmation_power(errors, first=False, runs=1000)
        rare, _ = confirmation_power(errors, first=True, runs=1000, rows=700, frequency=0.05)
        print(f"{errors}: once {plain:.2f}, first {first:.2f}, later {later:.2f}, rare {rare:.2f}")
