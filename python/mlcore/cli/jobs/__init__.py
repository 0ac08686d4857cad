"""The work behind the commands that take data. It is slow to import, so only their `run` does."""
