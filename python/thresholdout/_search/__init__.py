"""Work on training rows: screening, stepwise regression, and judging predictions."""
