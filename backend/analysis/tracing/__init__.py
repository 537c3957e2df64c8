"""Records one forward pass as a `Trace`."""
