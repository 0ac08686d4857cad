"""mlcore beside NumPy, PyTorch and JAX. From the repository's root, run `python -m bench --help`."""
