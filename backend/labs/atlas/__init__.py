"""Derivatives and properties of activation functions, and their effect in untrained MLPs."""
