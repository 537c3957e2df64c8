"""Computations for the Selective Kernel lab."""
