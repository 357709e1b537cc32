"""Statistics on rows that are free to look at: scans, stepwise regression and scores."""
