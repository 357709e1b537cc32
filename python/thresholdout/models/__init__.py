"""Models that the engine evaluates itself, and adapters from any other model to predictions."""
