"""Computations for the Dead ReLUs lab."""
