# The SIMD kernels and the thread pool: the extension module pyort.kernels._native.
