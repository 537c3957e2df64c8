"""Charts, tables and text of the activation search."""
