"""numba kernels that run the layers of `harness.nn` on a CPU."""
