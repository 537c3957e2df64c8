"""Functions from back-end results to sentences."""
