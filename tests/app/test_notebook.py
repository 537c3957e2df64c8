from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK_PATH = Path(__file__).parents[2] / "examples" / "notebook.ipynb"
PLOTLY_MIME_TYPE = "application/vnd.plotly.v1+json"


def test_notebook_has_no_saved_output_and_displays_its_figures():
    notebook = nbformat.read(NOTEBOOK_PATH, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, timeout=120).execute()
    outputs = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    curves, ridgeline = (data[PLOTLY_MIME_TYPE] for data in outputs if PLOTLY_MIME_TYPE in data)
    assert {"French horn", "Church"} <= {line.get("name") for line in curves["data"]}
    assert ridgeline["layout"]["xaxis"]["title"]["text"] == "Value before"


def test_released_notebook_code_still_runs():
    """Users have copied its imports, which lie outside `dynalens.backend.__all__`."""
    notebook = nbformat.read(Path(__file__).parents[1] / "data" / "7028722-notebook.ipynb", as_version=4)
    namespace = {}
    exec("\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code"), namespace)
    assert [style.label for style in namespace["photos"]] == ["French horn", "Church"]
