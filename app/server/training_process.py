"""Runs the Train page's comparison in a subprocess.

Training seeds torch's global generator and the ONNX exporter patches `nn.Module`, so neither can share a
process with other sessions. A subprocess can also be killed at any time. This module implements both
ends, which exchange pickles over the subprocess's standard input and output.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from threading import Thread
from typing import IO, Any, NamedTuple

import torch

from dynalens.app.server.job_queue import Job, JobCancelledError
from dynalens.backend.data.sources import ImageFiles, list_uploaded_files
from dynalens.backend.errors import DynalensError
from dynalens.backend.models.checkpoint import serialize_checkpoint
from dynalens.backend.models.graft.variants import VARIANTS
from dynalens.backend.training.callbacks import SCORING_LABEL, TRAINING_LABEL, TrainingCallback
from dynalens.backend.training.comparison.results import Comparison, VariantResult
from dynalens.backend.training.comparison.runner import compare_variants
from dynalens.backend.training.experiment_factory import create_experiment
from dynalens.backend.training.initialization import InitializedModel
from dynalens.backend.training.metrics import EpochMetrics
from dynalens.backend.training.options import TrainingOptions

MAX_IMAGE_COUNT = 3000
CANCEL_POLL_SECONDS = 0.05


class TrainingRequest(NamedTuple):
    file_name: str
    archive: bytes
    source: str  # the dataset's name
    options: TrainingOptions
    variants: Sequence[str]
    seed_count: int
    device: torch.device


class TrainingStatus(NamedTuple):
    label: str
    fraction: float


class TrainingResult(NamedTuple):
    comparison: Comparison
    checkpoints: dict[str, bytes]  # by the variant's name


type TrainingUpdate = TrainingStatus | list[VariantResult]


def open_training_archive(file_name: str, archive: bytes) -> ImageFiles:
    return list_uploaded_files([(file_name, archive)], MAX_IMAGE_COUNT, "compare")


def run_training_process(
    request: TrainingRequest, job: Job[Any], on_update: Callable[[TrainingUpdate], None]
) -> TrainingResult:
    """Wait for the subprocess's result. Cancelling `job` kills it and raises `JobCancelledError`."""
    # -P keeps the working directory off `sys.path`. With -m, results would be pickled as `__main__`'s.
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve_request; serve_request()"]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    # Closing the pipe of a process that was killed before it read the request fails.
    with suppress(BrokenPipeError), process, ThreadPoolExecutor(1) as executor:
        response = executor.submit(_exchange_messages, process, request, on_update)
        while not job.is_cancelled and wait([response], CANCEL_POLL_SECONDS).not_done:
            pass
        process.kill()
    if job.is_cancelled:
        raise JobCancelledError
    result = response.result()
    if isinstance(result, TrainingResult):
        return result
    if result is not None:
        raise result
    raise DynalensError(
        "The training process ended unexpectedly, possibly for lack of memory. The server's log has details."
    )


def _exchange_messages(
    process: subprocess.Popen[bytes], request: TrainingRequest, on_update: Callable[[TrainingUpdate], None]
) -> TrainingResult | DynalensError | None:
    """Returns None if the process exits without a response."""
    assert process.stdin
    assert process.stdout
    with suppress(OSError, EOFError, pickle.UnpicklingError):
        _send_message(process.stdin, request)
        while not isinstance(message := pickle.load(process.stdout), TrainingResult | DynalensError):
            on_update(message)
        return message
    return None


def _send_message(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def serve_request() -> None:
    """The subprocess's entry point."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl+C, the server stops its jobs
    pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # printed text must not enter the pipe
    request: TrainingRequest = pickle.load(sys.stdin.buffer)
    Thread(target=_exit_with_parent, daemon=True).start()
    callback = _PipeCallback(pipe, len(request.variants) * request.seed_count)
    try:
        image_files = open_training_archive(request.file_name, request.archive)
        experiment = create_experiment(
            image_files, request.source, request.options, request.variants, callback, device=request.device
        )
        comparison, runs = compare_variants(experiment, request.variants, request.seed_count, callback)
    except DynalensError as error:
        _send_message(pipe, DynalensError(str(error)))
    else:
        checkpoints = {name: serialize_checkpoint(run.card, run.weights) for name, run in runs.items()}
        _send_message(pipe, TrainingResult(comparison, checkpoints))


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns at end of file, also if the server was killed
    os._exit(1)


class _PipeCallback(TrainingCallback):
    def __init__(self, pipe: IO[bytes], run_count: int) -> None:
        self.pipe = pipe
        self.run_count = run_count
        self.results: list[VariantResult] = []

    def track_progress[T](self, items: Sequence[T], label: str) -> Iterable[T]:
        if label in (TRAINING_LABEL, SCORING_LABEL):
            run_number = sum(len(result.histories) for result in self.results)
            label = f"{label} {self.results[-1].label}, run {run_number} of {self.run_count}"
        return self._report_progress(items, label)

    def _report_progress[T](self, items: Sequence[T], label: str) -> Iterator[T]:
        for index, item in enumerate(items):
            _send_message(self.pipe, TrainingStatus(label, index / len(items)))
            yield item

    def on_run_start(self, variant: str, seed: int, initialized: InitializedModel) -> None:
        if not self.results or self.results[-1].name != variant:
            result = VariantResult(
                name=variant,
                variant=initialized.variant,
                label=VARIANTS[initialized.variant].label,
                graft=str(initialized.report or ""),
            )
            self.results.append(result)
        self._set_histories(*self.results[-1].histories, ())

    def on_epoch_end(self, metrics: EpochMetrics) -> None:
        *finished_histories, history = self.results[-1].histories
        self._set_histories(*finished_histories, (*history, metrics))

    def _set_histories(self, *histories: tuple[EpochMetrics, ...]) -> None:
        self.results[-1] = self.results[-1].model_copy(update={"histories": histories})
        _send_message(self.pipe, self.results)
