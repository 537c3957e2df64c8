"""The options of `dynalens serve`, which reach the server as environment variables."""

import json
import os
from typing import NamedTuple


class ServerConfig(NamedTuple):
    device: str
    model_names: tuple[str, ...]  # library names and checkpoint paths that every session may use
    is_shared: bool | None  # None: decided for each client by its address
    allow_training: bool | None  # None: only for a local client


def read_server_config() -> ServerConfig:
    return ServerConfig(
        device=os.environ.get("DYNALENS_DEVICE", "auto"),
        model_names=tuple(json.loads(os.environ.get("DYNALENS_MODELS") or "[]")),
        is_shared=_read_flag("DYNALENS_SHARED"),
        allow_training=_read_flag("DYNALENS_TRAIN"),
    )


def export_server_config(config: ServerConfig) -> None:
    """Set the environment variables. An option that `config` leaves unset keeps its variable's value."""
    os.environ["DYNALENS_DEVICE"] = config.device
    if config.model_names:
        os.environ["DYNALENS_MODELS"] = json.dumps(config.model_names)
    for variable, flag in ("DYNALENS_SHARED", config.is_shared), ("DYNALENS_TRAIN", config.allow_training):
        if flag is not None:
            os.environ[variable] = str(int(flag))


def _read_flag(variable: str) -> bool | None:
    return {"1": True, "0": False}.get(os.environ.get(variable, ""))
