"""The work behind `train`, `predict` and `evaluate`. It is slow to import, so only their `run` does."""
