"""A project: what `clepr init` writes, and what keeps its results from going stale."""
