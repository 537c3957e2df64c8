"""Charts and tables for the Build a DY-ReLU lab."""
