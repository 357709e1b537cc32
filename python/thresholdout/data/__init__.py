"""Datasets: their samples, variants and targets, how they are split, and what training rows fit."""
