"""The separable convolution lab's page."""
