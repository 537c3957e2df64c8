"""Building, loading, grafting, evaluating and exporting models."""
