"""The `dynalens` command with low limits, one job worker, and faults in the Sweep and Kernel attention pages.

`patch.object` raises if its attribute is missing, so a rename cannot silently drop a patch.
Tests synchronize with the server through files in its working directory.
"""

import os
import time
from pathlib import Path
from unittest.mock import Mock, patch

DECODE_LOG = "decode.log"  # a line for each blocked call of open_photo
DECODE_RELEASE = "decode.release"  # unblocks those calls
JOB_LOG = "job.log"  # a line for each layer ranking that has started
JOB_EXPIRY = "job.expiry"  # from then on, a disconnected session's jobs are canceled immediately
POLL_SECONDS = 0.05


def append_line(path, line):
    with Path(path).open("a") as log:
        print(line, file=log)


def run_server():
    import torch
    from streamlit import net_util

    from dynalens.app.cli.main import main
    from dynalens.app.server import permissions, sessions
    from dynalens.app.server.context import SERVER
    from dynalens.app.server.job_queue import JobQueue
    from dynalens.app.state import images
    from dynalens.app.views import attention, intervene, sweep
    from dynalens.backend import open_photo

    def open_photo_after_release(data, name):
        if name.startswith("blocked"):
            append_line(DECODE_LOG, name)
            while not Path(DECODE_RELEASE).exists():
                time.sleep(POLL_SECONDS)
        return open_photo(data, name=name)

    def rank_until_canceled(*args, progress):
        append_line(JOB_LOG, "started")
        while True:
            list(progress([0]))
            if Path(JOB_EXPIRY).exists():
                patch.object(sessions, "JOB_TIMEOUT_SECONDS", 0).start()
            time.sleep(POLL_SECONDS)

    for target, attribute, value in [
        (permissions, "get_upload_limit_megabytes", lambda: 3),
        (images, "MAX_SESSION_IMAGE_MEGABYTES", 5),
        (images, "open_photo", open_photo_after_release),
        (SERVER, "job_queue", JobQueue(worker_count=1)),
        (intervene, "rank_layers", rank_until_canceled),
        (net_util, "get_internal_ip", lambda: None),
        (net_util, "_make_blocking_http_get", lambda *args, **kwargs: os._exit(1)),
        (sweep, "sweep", Mock(side_effect=torch.OutOfMemoryError("CUDA out of memory in /secret/path"))),
        (attention, "compare_attention", Mock(side_effect=KeyError("/secret/path"))),
    ]:
        patch.object(target, attribute, value).start()
    main()


if __name__ == "__main__":
    run_server()
