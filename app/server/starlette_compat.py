"""The only module that uses Starlette's private API. tests/app/server/test_compat.py checks it."""

import sys

from starlette.formparsers import MultiPartParser


def keep_uploads_in_memory() -> None:
    """Otherwise an upload over 1 MB is written to a temporary file. Streamlit limits the upload's size."""
    if not hasattr(
        MultiPartParser, "spool_max_size"
    ):  # an assignment alone would succeed, and have no effect
        raise RuntimeError("This Starlette release has no MultiPartParser.spool_max_size to raise.")
    MultiPartParser.spool_max_size = sys.maxsize
