"""Pure functions from back-end results to Plotly figures and HTML."""
