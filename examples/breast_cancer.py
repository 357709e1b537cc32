"""Screen, fit and ask the guard, on the Wisconsin breast cancer data that scikit-learn ships."""

from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import thresholdout as th

train, holdout = th.Dataset(load_breast_cancer(as_frame=True).frame, "target").split()

shortlist = th.screen(train).top(5, max_r2=0.7)
model = make_pipeline(StandardScaler(), LogisticRegression()).fit(train.take(shortlist), train.y)

guard = th.Thresholdout(train, holdout)
print(shortlist, guard.confirm(shortlist), sep="\n\n")
print(guard.query(th.Accuracy(model, columns=shortlist, out_of_fold=5)))
print(guard.budget)
