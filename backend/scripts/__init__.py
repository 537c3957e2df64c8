"""Entry points that regenerate the files in `assets`."""
