"""Computations for the Build a DY-ReLU lab."""
