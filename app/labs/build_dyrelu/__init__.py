"""The Build a DY-ReLU lab's page."""
