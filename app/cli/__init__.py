"""The `dynalens` command."""
