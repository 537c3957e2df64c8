from threading import Event

from dynalens.app.server import streamlit_compat
from dynalens.app.server.job_queue import JobCancelledError, JobQueue
from dynalens.app.server.sessions import MAX_DISCONNECTED_BYTES, Session, expire_sessions


def test_expire_sessions_after_timeout(monkeypatch):
    closed_ids, job_started = [], Event()
    monkeypatch.setattr(streamlit_compat, "is_session_connected", "connected".__eq__)
    monkeypatch.setattr(streamlit_compat, "close_session", closed_ids.append)
    upload_bytes = {"connected": 0, "no_upload": 0, "small_upload": 1, "large_upload": MAX_DISCONNECTED_BYTES}
    sessions = {
        session_id: Session(session_id, last_active_at=0, retained_bytes_by_kind={"images": size})
        for session_id, size in upload_bytes.items()
    }

    def run_until_canceled(job):
        job_started.set()
        while True:
            list(job.track_progress([0]))

    sessions["no_upload"].jobs.add(job := JobQueue().submit(run_until_canceled))
    job_started.wait(30)
    before_timeout = expire_sessions(sessions, 25), job.is_cancelled
    assert expire_sessions(sessions, 35) == ["large_upload"]
    assert isinstance(job.future.exception(30), JobCancelledError)
    assert before_timeout == ([], False)
    assert [expire_sessions(sessions, now) for now in (65, 890, 910)] == [["no_upload"], [], ["small_upload"]]
    assert (list(sessions), len(closed_ids)) == (["connected"], 3)
