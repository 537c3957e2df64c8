"""CSV exports of per-image predictions and of a comparison of variants."""

import csv
import io
from collections.abc import Sequence

from dynalens.backend.analysis.dataset_statistics.results import IMAGE_COLUMNS, ImagePrediction
from dynalens.backend.training.comparison.results import Comparison

_FORMULA_PREFIXES = ("=", "+", "-", "@")
_BYTE_ORDER_MARK = "\ufeff"  # without it, Excel does not decode the file as UTF-8


def format_predictions_csv(predictions: Sequence[ImagePrediction]) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_ALL)
    writer.writerow(IMAGE_COLUMNS)
    for image_name, label, predicted_label, probability in predictions:
        writer.writerow([*map(_escape_formula, (image_name, label, predicted_label)), f"{probability:.4f}"])
    return _BYTE_ORDER_MARK + buffer.getvalue()


def _escape_formula(cell: str) -> str:
    """Prefix an apostrophe to a `cell` that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_PREFIXES) else cell


def format_comparison_csv(comparison: Comparison) -> str:
    """Numbers are unformatted. No cell contains user text, so none is escaped."""
    rows = [result.get_table_row() for result in comparison.scored_results]
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return buffer.getvalue()
