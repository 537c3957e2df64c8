"""Parsing and evaluation of activation functions that are written as text."""
