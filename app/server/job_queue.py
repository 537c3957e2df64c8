"""A bounded queue of background jobs that report progress and can be canceled."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock
from typing import Any

from dynalens.backend.errors import DynalensError

WORKER_COUNT = 2  # so that one long job does not block all short ones
MAX_JOB_COUNT = 100  # running and queued


class JobCancelledError(Exception):
    """Raised in a canceled job's thread, at the next iteration of its tracked loop."""


class Job[T]:
    future: Future[T]

    def __init__(self) -> None:
        self.progress = 0.0  # from 0 to 1
        self.is_cancelled = False
        self.partial_result: Any = None

    def set_partial_result(self, partial_result: Any) -> None:
        self.partial_result = partial_result

    def cancel(self) -> None:
        self.is_cancelled = True
        self.future.cancel()

    def track_progress[I](
        self, items: Sequence[I], stage_index: int = 0, stage_count: int = 1
    ) -> Iterator[I]:
        """Iterate over `items` as stage `stage_index` of `stage_count` equally weighted stages."""
        for index, item in enumerate(items):
            if self.is_cancelled:
                raise JobCancelledError
            self.progress = (stage_index + index / len(items)) / stage_count
            yield item


class JobQueue:
    def __init__(self, worker_count: int = WORKER_COUNT, max_job_count: int = MAX_JOB_COUNT) -> None:
        self._executor = ThreadPoolExecutor(worker_count, "job")
        self._max_job_count = max_job_count
        self._jobs: list[Job[Any]] = []
        self._lock = Lock()

    def submit[T](self, run_job: Callable[[Job[T]], T]) -> Job[T]:
        job = Job[T]()
        with self._lock:
            if len(self._jobs) >= self._max_job_count:
                raise DynalensError(
                    f"The server is busy with {self._max_job_count} jobs, its limit; try again in a minute."
                )
            job.future = self._executor.submit(run_job, job)
            self._jobs.append(job)
        job.future.add_done_callback(lambda _: self._remove_job(job))
        return job

    def _remove_job(self, job: Job[Any]) -> None:
        with self._lock:
            self._jobs.remove(job)

    def get_queue_position(self, job: Job[Any]) -> int:
        """Return the 1-based position among the queued jobs, or 0 once `job` has started."""
        with self._lock:
            queued_jobs = [queued for queued in self._jobs if not queued.future.running()]
        return queued_jobs.index(job) + 1 if job in queued_jobs and not job.future.done() else 0
