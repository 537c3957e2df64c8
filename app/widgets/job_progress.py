"""Runs a background job in the shared queue, with a progress bar and a Stop button."""

from collections.abc import Callable, Hashable
from concurrent.futures import wait
from functools import partial
from typing import Any

import streamlit as st

from dynalens.app.server.context import SERVER
from dynalens.app.server.job_queue import Job, JobQueue
from dynalens.app.server.result_cache import CacheKey
from dynalens.app.server.streamlit_compat import Container, yield_to_pending_rerun
from dynalens.app.state.session_state import JobRecord, get_session_state

POLL_INTERVAL_SECONDS = 0.15


def run_background_job[T](
    name: str,
    inputs: Hashable,
    label: str,
    run_job: Callable[[Job[T]], T],
    render_partial: Callable[[Any], None] | None = None,
    *,
    shared: bool = False,
) -> T | None:
    """Wait for the job's result, which is cached. Return None if the user has canceled it.

    Not for use in a fragment, whose widgets cannot interrupt the wait.

    Args:
        name: A session has one job with this name. Different `inputs` cancel and replace it.
        run_job: Runs on a worker thread.
        render_partial: Renders `job.partial_result` during the job and after a cancellation, without widgets.
        shared: Cache the result for all sessions. `inputs` must hold no private data.
    """
    state = get_session_state()
    jobs, cache_key = state.jobs, CacheKey(name, inputs, None if shared else state.session.id)
    if name in jobs and jobs[name].inputs != inputs:
        jobs.pop(name).job.cancel()
    cached_result: T | None = SERVER.job_result_cache.get(cache_key)
    if cached_result is not None:
        jobs.pop(name, None)
        return cached_result

    def run_and_cache(job: Job[T]) -> T:
        # Another session may have computed the result while this job was queued.
        return SERVER.job_result_cache.get_or_compute(cache_key, partial(run_job, job))

    record = jobs.get(name)
    job: Job[T] = record.job if record else SERVER.job_queue.submit(run_and_cache)
    jobs[name] = JobRecord(inputs, job)
    state.session.jobs.add(job)
    status_placeholder, result_placeholder = st.empty(), st.empty()

    def render_partial_result() -> None:
        if render_partial and job.partial_result is not None:
            with result_placeholder.container():
                render_partial(job.partial_result)

    if not job.is_cancelled and wait([job.future], POLL_INTERVAL_SECONDS).not_done:
        with status_placeholder.container(horizontal=True, vertical_alignment="center"):
            progress_bar = st.progress(job.progress, describe_job(SERVER.job_queue, job, label))
            st.button("Stop", key=f"stop_{name}", on_click=job.cancel, icon=":material/stop:")
        _wait_for_job(job, label, progress_bar, render_partial_result)
        status_placeholder.empty()
        result_placeholder.empty()
    if job.is_cancelled:
        with status_placeholder.container(horizontal=True, vertical_alignment="center"):
            st.caption("Stopped.", width="content")
            st.button("Run again", key=f"rerun_{name}", on_click=_discard_job, args=(name,))
        render_partial_result()
        return None
    jobs.pop(name, None)  # also after a failure, so that the next run retries
    return job.future.result()


def describe_job(queue: JobQueue, job: Job[Any], running_label: str) -> str:
    position = queue.get_queue_position(job)
    return f"Waiting: number {position} in the queue" if position else running_label


def cancel_queued_jobs() -> None:
    """Cancel this session's jobs that have not started. Running jobs continue, and cache their results."""
    jobs = get_session_state().jobs
    for name, (_, job) in jobs.copy().items():
        if not job.is_cancelled and (job.future.cancel() or job.future.done()):
            del jobs[name]


def _discard_job(name: str) -> None:
    get_session_state().jobs.pop(name, None)


def _wait_for_job(job: Job[Any], label: str, progress_bar: Container, on_update: Callable[[], None]) -> None:
    rendered_status = None
    while wait([job.future], POLL_INTERVAL_SECONDS).not_done:
        yield_to_pending_rerun()
        description = describe_job(SERVER.job_queue, job, label)
        status = description, round(job.progress, 1), id(job.partial_result)
        if status != rendered_status:  # each message makes the browser render the page again
            progress_bar.progress(job.progress, description)
            on_update()
            rendered_status = status
