"""Charts, tables and diagrams for the Selective Kernel lab."""
