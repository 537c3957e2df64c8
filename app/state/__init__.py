"""One session's state: URL parameters, images, models and uploads."""
