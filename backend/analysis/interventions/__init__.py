"""Overrides a layer's behavior for one forward pass, and measures the effect."""
