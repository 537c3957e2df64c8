"""Charts, tables and tile grids for the separable convolution lab."""
