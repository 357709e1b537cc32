"""Datasets: a matrix with its target, names and row labels, and views of its rows."""
