"""Small seeded experiments, one package per lab."""
