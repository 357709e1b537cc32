"""Queries: each measures the training set and the holdout, and hands the guard a batch."""
