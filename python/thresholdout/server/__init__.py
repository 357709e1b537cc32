"""A custodian's server: a study's holdout, for analysts who cannot read it. See docs/server.md."""
