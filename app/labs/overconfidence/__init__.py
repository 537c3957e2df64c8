"""The Overconfidence lab's page."""
