"""Checks and microbenchmarks of the kernels on this machine: what `mlcore check` and `mlcore bench` run."""
