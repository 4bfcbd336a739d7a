"""The layouts in which kernels read weights."""
