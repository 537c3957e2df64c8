"""The Activation atlas lab."""
