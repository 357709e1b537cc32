"""The guard and its account.

A query goes this way. `Thresholdout.query` has it prepared on the training rows. The `Custodian`
evaluates its payload on the holdout, locks the `Ledger`, has a mechanism decide, commits the
charge, and only then releases the result, which comes back as `Answers`.
"""
