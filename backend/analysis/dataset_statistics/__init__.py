"""Activation and coefficient statistics over a dataset."""
