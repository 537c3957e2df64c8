"""The Normalisation lab's page."""
