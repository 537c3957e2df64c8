"""Replaces a model's layers with those of a variant."""
