"""Functions from back-end results to HTML fragments. All user text is escaped."""
