"""Downloads pretrained weights and translates download errors. This module does not import torch."""

import hashlib
import re
import shutil
import urllib.error
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from ssl import SSLError

from huggingface_hub import constants, errors, try_to_load_from_cache

from dynalens.backend.errors import DynalensError, summarize_error
from dynalens.backend.isolation import call_in_subprocess

MAX_TIMEOUT_SECONDS = 24 * 3600  # a connection timeout above 24 days overflows
_HUB_DESCRIPTION = "the model hub (huggingface.co)"
_WEIGHTS_FILENAMES = ("model.safetensors", "pytorch_model.bin")  # in timm's order of preference
_CONNECTION_ERRORS = (urllib.error.URLError, HTTPException, SSLError, ConnectionError, TimeoutError)


class HostUnreachableError(DynalensError):
    """The connection failed, the host is unavailable, or offline mode is on."""


def fetch_hub_weights(name: str, repository: str) -> Path:
    """Return the weights file's path in the hub cache. No request is sent if it is already cached."""
    for filename in _WEIGHTS_FILENAMES:
        if isinstance(path := try_to_load_from_cache(repository, filename), str):
            return Path(path)
    if constants.is_offline_mode():
        raise HostUnreachableError(
            f"{name} could not be downloaded from {_HUB_DESCRIPTION}, as HF_HUB_OFFLINE is set."
        )
    # huggingface_hub reads these settings once per process, and has no argument that overrides them.
    environment = {
        "HF_ENDPOINT": constants.ENDPOINT,
        "HF_HUB_CACHE": str(constants.HF_HUB_CACHE),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DOWNLOAD_TIMEOUT": str(min(constants.HF_HUB_DOWNLOAD_TIMEOUT, MAX_TIMEOUT_SECONDS)),
        "HF_HUB_ETAG_TIMEOUT": str(min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)),
        "HF_HUB_VERBOSITY": "error",
    }
    return call_in_subprocess(partial(_download_from_hub, name, repository), f"downloads {name}", environment)


def _download_from_hub(name: str, repository: str) -> Path:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    with translate_download_errors(name, _HUB_DESCRIPTION):
        for filename in _WEIGHTS_FILENAMES:
            with suppress(errors.RemoteEntryNotFoundError):
                # Fails fast: `hf_hub_download` retries an unreachable hub for almost a minute.
                metadata = get_hf_file_metadata(hf_hub_url(repository, filename))
                _check_free_space(name, metadata.size or 0)
                path = Path(hf_hub_download(repository, filename))
                _check_digest(name, path, metadata.etag or "")
                return path
    raise DynalensError(
        f"{name} could not be downloaded from {_HUB_DESCRIPTION}: {repository} has no weights file."
    )


def _check_free_space(name: str, required_bytes: int) -> None:
    cache_directory = Path(constants.HF_HUB_CACHE)
    cache_directory.mkdir(parents=True, exist_ok=True)
    free_bytes = shutil.disk_usage(cache_directory).free
    if required_bytes > free_bytes:
        raise DynalensError(
            f"{name} needs {required_bytes / 1e6:,.0f} MB of disk space, and has {free_bytes / 1e6:,.0f} MB; "
            "free some, or set HF_HUB_CACHE to a directory on another disk."
        )


def _check_digest(name: str, path: Path, etag: str) -> None:
    """A Git LFS file's ETag is its SHA-256. huggingface_hub checks only the length."""
    if re.fullmatch("[0-9a-f]{64}", etag):
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if digest != etag:
            raise evict_damaged_file(name, path)


def evict_damaged_file(name: str, path: Path) -> DynalensError:
    """Delete `path` and the blob that it links to, and return the error to raise."""
    try:
        for cached_path in path.resolve(), path:
            cached_path.unlink(missing_ok=True)
    except OSError as error:
        return DynalensError(f"The download of {name} is damaged, and cannot be deleted: {error.strerror}.")
    return DynalensError(
        f"The download of {name} was damaged and has been removed from the cache; try again."
    )


@contextmanager
def translate_download_errors(name: str, source: str) -> Iterator[None]:
    message_prefix = f"{name} could not be downloaded from {source}"
    try:
        yield
    except errors.GatedRepoError as error:
        raise DynalensError(
            f"{message_prefix}: its repository is gated. Accept the terms on the model's page, "
            "and then run `hf auth login` or set HF_TOKEN."
        ) from error
    except errors.RepositoryNotFoundError as error:
        raise DynalensError(
            f"{message_prefix}: its repository is missing or private, or the saved access token is invalid."
        ) from error
    except (errors.HfHubHTTPError, urllib.error.HTTPError) as error:
        status = error.code if isinstance(error, urllib.error.HTTPError) else error.response.status_code
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS:
            raise HostUnreachableError(f"{message_prefix}: HTTP status {status}; try again later.") from error
        raise DynalensError(f"{message_prefix}: the server refused with HTTP status {status}.") from error
    except (*_CONNECTION_ERRORS, errors.HTTPError, errors.LocalEntryNotFoundError) as error:
        raise HostUnreachableError(f"{message_prefix}; check the connection and try again.") from error
    except (OSError, RuntimeError) as error:  # hf_xet and torch.hub's hash check raise RuntimeError
        if isinstance(error, OSError) and error.strerror:
            raise DynalensError(
                f"{name} cannot be stored in the download cache: {error.strerror}."
            ) from error
        cause = summarize_error(error).rstrip(".")
        raise DynalensError(f"{message_prefix}: {cause}.") from error
