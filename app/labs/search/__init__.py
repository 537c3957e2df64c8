"""The activation search lab."""
