"""Charts, HTML and text of the normalization lab."""
