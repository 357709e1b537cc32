"""The two ways in which an account refuses. After either, nothing was released."""


class BudgetExhausted(RuntimeError):
    """The budget does not allow what was asked.

    Examples
    --------
    >>> import thresholdout as th
    >>> guard = th.Thresholdout(*th.simulate().split(), th.Budget(queries=0))
    >>> try:
    ...     guard.query(th.Means())
    ... except th.BudgetExhausted as error:
    ...     print(error)
    all 0 queries of the budget are spent
    """


class LedgerError(RuntimeError):
    """The account cannot be opened, read or charged, or is not that of these people.

    Examples
    --------
    >>> import thresholdout as th
    >>> budget = th.Thresholdout(*th.simulate(seed=1).split()).budget
    >>> try:
    ...     th.Thresholdout(*th.simulate(seed=2).split(), budget)
    ... except th.LedgerError as error:
    ...     print(str(error).partition(":")[0])
    this budget is the account of another holdout
    """
