"""Queries. Each is prepared on the training rows, into a payload that a custodian evaluates."""
