"""Charts and tables for the Dead ReLUs lab."""
