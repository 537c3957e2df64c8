"""Charts and tables of the Activation atlas."""
