"""Escapes user text for Streamlit's Markdown."""

import re


def escape_markdown(text: str) -> str:
    """Collapse whitespace and backslash-escape all ASCII punctuation, so that `text` renders literally."""
    escaped_text = re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))
    # Autolinks and emoji codes are recognized after unescaping, so a word joiner (U+2060) must split them.
    return re.sub(r"(\\[:@]|(?<=www)(?=\\\.))", "\\1\u2060", escaped_text, flags=re.IGNORECASE)
