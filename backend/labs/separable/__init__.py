"""Computations for the separable convolution lab."""
