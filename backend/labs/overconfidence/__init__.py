"""Experiments on confidence for out-of-distribution (OOD) inputs, after Hein et al. (arXiv 1812.05720)."""
