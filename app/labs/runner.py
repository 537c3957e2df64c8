"""Runs a lab's experiment as a background job. Experiments are seeded, so sessions share the results."""

from collections.abc import Callable, Hashable
from typing import Any

from dynalens.app.server.job_queue import Job
from dynalens.app.widgets.job_progress import run_background_job


def run_lab[T](
    label: str,
    function: Callable[..., T],
    *arguments: Hashable,
    render_partial: Callable[[Any], None] | None = None,
) -> T | None:
    """Return `function(*arguments, progress=…)`, or None if the user cancels the job.

    Args:
        arguments: Form a cache key that all sessions share, so they must hold no user's images or text.
        render_partial: If set, `function` also receives an `on_partial_result` callback, and this renders
            the latest value passed to it.
    """

    def run_job(job: Job[T]) -> T:
        if render_partial is None:
            return function(*arguments, progress=job.track_progress)
        return function(*arguments, progress=job.track_progress, on_partial_result=job.set_partial_result)

    return run_background_job(
        function.__name__, (function, arguments), label, run_job, render_partial, shared=True
    )
