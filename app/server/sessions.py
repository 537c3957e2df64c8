"""The server resources that each session holds, and their release. One browser tab is one session."""

import time
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakSet

from dynalens.app.server import streamlit_compat
from dynalens.app.server.job_queue import Job

# Mobile browsers close the WebSocket in the background, so jobs outlive a disconnect by this long.
JOB_TIMEOUT_SECONDS = 30
IDLE_TIMEOUT_SECONDS = 60  # for a session without uploads, whose URL holds all its settings
UPLOAD_TIMEOUT_SECONDS = 15 * 60  # equals disconnectedSessionTTL in config.toml
MAX_DISCONNECTED_BYTES = 2**29  # for all disconnected sessions together


@dataclass(eq=False)
class Session:
    id: str
    last_active_at: float = field(default_factory=time.monotonic)
    jobs: WeakSet[Job[Any]] = field(default_factory=WeakSet)
    retained_bytes_by_kind: dict[str, int] = field(default_factory=dict)  # of ingested uploads
    trace_bytes: int = 0  # of the traces that its current page references
    pending_upload_bytes: dict[str, int] = field(default_factory=dict)  # by file ID, until a page ingests it
    max_pending_bytes: int = 0
    upload_errors: dict[str, str] = field(default_factory=dict)  # by file ID, why its content was discarded

    @property
    def upload_bytes(self) -> int:
        return sum([*self.retained_bytes_by_kind.values(), *self.pending_upload_bytes.values()])

    def release_upload(self, file_id: str) -> None:
        streamlit_compat.release_uploaded_file(self.id, file_id)
        self.pending_upload_bytes.pop(file_id, None)

    def cancel_jobs(self) -> None:
        for job in self.jobs.copy():
            if not job.future.done():
                job.cancel()


def expire_sessions(sessions: dict[str, Session], now: float) -> list[str]:
    """Cancel the jobs of disconnected sessions, remove timed-out sessions, and return the removed IDs."""
    expired_ids, disconnected_bytes = [], 0
    for session in sorted(sessions.copy().values(), key=lambda session: -session.last_active_at):
        if streamlit_compat.is_session_connected(session.id):
            session.last_active_at = now
            continue
        idle_seconds = now - session.last_active_at
        disconnected_bytes += session.upload_bytes + session.trace_bytes
        is_expired = idle_seconds > (UPLOAD_TIMEOUT_SECONDS if session.upload_bytes else IDLE_TIMEOUT_SECONDS)
        if idle_seconds > JOB_TIMEOUT_SECONDS:
            is_expired |= disconnected_bytes > MAX_DISCONNECTED_BYTES
            session.cancel_jobs()
        if is_expired:
            streamlit_compat.close_session(session.id)
            expired_ids.append(sessions.pop(session.id).id)
    return expired_ids
