"""Fitting and batch lists on Dask. Dask schedules, shuffles and retries; the kernels are the usual ones."""
