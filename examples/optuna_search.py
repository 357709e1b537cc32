"""Tune with Optuna on folds of the training rows, and then choose on the holdout.

Optuna never sees the holdout, so the search costs nothing. One `select` judges all that it tried.
"""

import optuna
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score

import thresholdout as th

X, y = make_classification(6000, 12, n_informative=6, flip_y=0.2, random_state=0)
train, holdout, reserved = th.Dataset(X, y).split(holdout=0.4, reserve=0.2)
models = {}


def objective(trial: optuna.Trial) -> float:
    """Keep a fit to all training rows, and return the cross-validated AUC."""
    model = HistGradientBoostingClassifier(
        learning_rate=trial.suggest_float("learning_rate", 0.02, 0.5, log=True),
        max_depth=trial.suggest_int("max_depth", 1, 6),
        max_iter=20,
    )
    models[f"trial {trial.number}"] = model.fit(train.X, train.y)
    return cross_val_score(model, train.X, train.y, cv=3, scoring="roc_auc").mean()


optuna.logging.set_verbosity(optuna.logging.WARNING)
search = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
search.optimize(objective, n_trials=15)

choice = th.Thresholdout(train, holdout).select(th.AUC(models))
print(choice, search.trials[choice.index].params, sep="\n")
print(th.Thresholdout(train, reserved).final(th.AUC(choice.model)))
