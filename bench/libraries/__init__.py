"""One module for each library, imported only by that library's worker.

Each has `describe()` and a `RUNNER` of kernels. Those that train also have `build(workload)`,
`batches(workload)` and `training_step(model, compiled)`. Those for the GPU have `finish()` and `use_precision(name)`.
"""
