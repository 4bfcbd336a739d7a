"""SIMD kernels and the thread pool, in C, and their binding."""
