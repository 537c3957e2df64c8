"""The state that all sessions share."""

from dataclasses import dataclass, field

from dynalens.app.server.job_queue import JobQueue
from dynalens.app.server.result_cache import ResultCache
from dynalens.app.server.sessions import Session


@dataclass
class ServerContext:
    sessions: dict[str, Session] = field(default_factory=dict)  # by ID
    job_queue: JobQueue = field(default_factory=JobQueue)
    # Separate, so that training never delays the jobs of other pages.
    training_queue: JobQueue = field(default_factory=JobQueue)
    result_cache: ResultCache = field(default_factory=lambda: ResultCache(384 * 2**20))
    # Separate, so that large results that are cheap to compute do not evict those of background jobs.
    job_result_cache: ResultCache = field(default_factory=lambda: ResultCache(256 * 2**20))


SERVER = ServerContext()
