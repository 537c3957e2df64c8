"""The exception for invalid input."""


class DynalensError(Exception):
    """Invalid input, or another failure that the user can correct.

    The message is a complete sentence that can be displayed without a traceback.
    """


def summarize_error(error: BaseException) -> str:
    """The first line of a third-party exception's message, or its type name if the message is empty."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
