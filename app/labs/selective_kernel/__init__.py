"""The Selective Kernel lab's page."""
