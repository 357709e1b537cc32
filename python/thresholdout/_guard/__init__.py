"""The guard, its budget and its results."""
