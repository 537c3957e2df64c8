"""Training and fine-tuning of classifiers, and comparisons of their variants."""
