"""What the current session's client is allowed to do."""

from ipaddress import ip_address
from urllib.parse import urlsplit

import streamlit as st

from dynalens.app.server.config import read_server_config

_PROXY_HEADERS = "Forwarded", "X-Forwarded-For", "X-Real-Ip"


def is_local() -> bool:
    """Whether the client is the server's own user. A client behind a proxy is untrusted, even on loopback."""
    if (is_shared := read_server_config().is_shared) is not None:
        return not is_shared
    headers = st.context.headers
    return (
        _is_loopback(st.get_option("server.address"))  # None listens on all interfaces
        and _is_loopback(st.context.ip_address or "localhost")
        and _is_loopback(urlsplit(f"//{headers.get('Host', 'localhost')}").hostname)
        and not any(name in headers for name in _PROXY_HEADERS)
    )


def can_train() -> bool:
    allow_training = read_server_config().allow_training
    return is_local() if allow_training is None else allow_training


def get_upload_limit_megabytes() -> int:
    """The limit for one multi-file upload, and for the total of one session's checkpoints."""
    return 1024 if is_local() else 256


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False
