"""Compiled functions on plain arrays, and the one thread pool. Callers validate; kernels trust."""
