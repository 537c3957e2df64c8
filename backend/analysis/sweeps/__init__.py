"""Runs gradual perturbations of an image through a model."""
