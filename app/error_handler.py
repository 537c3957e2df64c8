"""The message that a page shows for an uncaught exception. The traceback goes only to the server's log."""

import streamlit as st

from dynalens.backend.errors import DynalensError
from dynalens.components.text.markdown import escape_markdown

UNEXPECTED_ERROR_MESSAGE = (
    "Something went wrong on this page. Your photos are kept: change a setting, or open another page."
)


def handle_script_error(error: Exception) -> bool:
    """Render `error` from a page, fragment or callback. Returning True suppresses Streamlit's own display."""
    from dynalens.backend.device import is_out_of_memory  # imports torch

    if isinstance(error, DynalensError):
        st.warning(escape_markdown(str(error)))
    elif is_out_of_memory(error):
        st.error("The server ran out of memory for this. Try fewer photos or a smaller network.")
    else:
        st.error(UNEXPECTED_ERROR_MESSAGE)
    return True
