"""Chart traces and HTML elements that several labs share."""
