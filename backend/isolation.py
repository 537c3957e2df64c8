"""Calls a function in a subprocess, for work that must change process-wide settings."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout, suppress

from dynalens.backend.errors import DynalensError


def call_in_subprocess[Result](
    function: Callable[[], Result], description: str, environment: Mapping[str, str] | None = None
) -> Result:
    """Return the result of the picklable `function`, or raise its `DynalensError`.

    `description` completes "The subprocess that ..." in the error message for a crash.
    `multiprocessing` would run the host's main module again, and takes no `environment`.
    """
    process = subprocess.run(
        [sys.executable, "-P", "-W", "ignore", "-m", __name__],
        input=pickle.dumps(function),
        stdout=subprocess.PIPE,
        env={**os.environ, **(environment or {}), "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
    )
    if process.returncode or not process.stdout:
        raise DynalensError(f"The subprocess that {description} ended with exit code {process.returncode}.")
    result = pickle.loads(process.stdout)
    if isinstance(result, DynalensError):
        raise result
    return result


def _call_from_stdin() -> None:
    try:
        with redirect_stdout(sys.stderr):
            result = pickle.load(sys.stdin.buffer)()
    except DynalensError as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):  # the parent receives it too
        _call_from_stdin()
