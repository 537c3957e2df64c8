"""Functions from back-end results to Plotly figures."""
