from threading import Event

import pytest

from dynalens.app.server.job_queue import JobCancelledError, JobQueue
from dynalens.backend import DynalensError


def make_blocking_job(started, release):
    def run_job(job):
        for step in job.track_progress(range(4)):
            if step == 2:
                started.set()
                release.wait(30)
        return "done"

    return run_job


def test_queue_positions_limit_and_cancellation():
    queue, started, release = JobQueue(worker_count=1, max_job_count=3), Event(), Event()
    running = queue.submit(make_blocking_job(started, release))
    started.wait(30)
    second, third = queue.submit(lambda job: "second"), queue.submit(lambda job: "third")
    assert (running.progress, [queue.get_queue_position(job) for job in (running, second, third)]) == (
        0.5,
        [0, 1, 2],
    )
    with pytest.raises(DynalensError, match="busy with 3"):
        queue.submit(lambda job: "fourth")

    second.cancel()
    assert queue.get_queue_position(third) == 1
    running.cancel()
    release.set()
    assert isinstance(running.future.exception(30), JobCancelledError)
    assert (second.future.cancelled(), third.future.result(30)) == (True, "third")


def test_long_job_does_not_block_a_short_job():
    queue, started, release = JobQueue(), Event(), Event()
    long_job = queue.submit(make_blocking_job(started, release))
    assert queue.submit(lambda job: 7).future.result(30) == 7
    assert not long_job.future.done()
    release.set()
    assert long_job.future.result(30) == "done"
