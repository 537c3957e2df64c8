"""Charts, HTML and text of the overconfidence lab."""
