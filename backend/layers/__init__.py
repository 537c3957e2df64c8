"""Activation, normalization and convolution layers, one per module."""
