"""The Dead ReLUs lab's page."""
