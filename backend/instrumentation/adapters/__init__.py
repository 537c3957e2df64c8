"""One `LayerAdapter` per layer kind, and their registry."""
