"""Matrices in every storage, and the one loop that runs the Rust kernels over their blocks."""
