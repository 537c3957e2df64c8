"""State and HTTP handling that all sessions share."""
