"""The app's script, run in this process so that its forward passes can be counted."""

from dynalens.app.state import trace_cache
from tests.support.app_test import create_app_test


def test_changing_layer_or_channel_runs_no_forward_pass(monkeypatch):
    trace_cache._compute_cached_trace.cache_clear()
    trace_calls, original_trace = [], trace_cache.trace
    monkeypatch.setattr(trace_cache, "trace", lambda *args: trace_calls.append(args) or original_trace(*args))
    app = create_app_test("", {}).run()
    assert len(trace_calls) == 2
    app.slider(key="curves__layer").set_value(4).run()
    app.number_input(key="curves__channel").set_value(9).run()
    assert any("Channel 9 of layer 4" in element.proto.body for element in app.get("html"))
    assert len(trace_calls) == 2
