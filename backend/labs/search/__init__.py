"""Random and evolutionary search for activation functions."""
