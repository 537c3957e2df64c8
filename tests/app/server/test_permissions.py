from types import SimpleNamespace

import pytest
import streamlit as st

from dynalens.app.server import permissions


@pytest.mark.parametrize(
    ("headers", "client_address", "expected"),
    [
        ({"Host": "127.0.0.1:8501"}, None, True),
        ({"Host": "[::1]:8501"}, None, True),
        ({"Host": "school.example"}, None, False),
        ({"Host": "localhost", "X-Forwarded-For": "10.0.0.7"}, None, False),
        ({"Host": "localhost"}, "10.0.0.7", False),
    ],
)
def test_proxied_client_is_untrusted_unless_configured(headers, client_address, expected, monkeypatch):
    monkeypatch.setattr(st, "get_option", {"server.address": "127.0.0.1"}.get)
    monkeypatch.setattr(st, "context", SimpleNamespace(headers=headers, ip_address=client_address))
    monkeypatch.delenv("DYNALENS_SHARED", raising=False)
    assert permissions.is_local() == expected
    for is_shared in "01":
        monkeypatch.setenv("DYNALENS_SHARED", is_shared)
        assert permissions.is_local() == (is_shared == "0")
