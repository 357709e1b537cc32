"""Population structure: ancestry, relatives, and the mixed model that allows for both."""
