"""Trains several variants with one configuration, and compares them."""
