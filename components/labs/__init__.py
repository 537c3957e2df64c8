"""Charts, tables and text for the labs, one package per lab."""
