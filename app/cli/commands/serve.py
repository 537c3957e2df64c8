"""`dynalens serve`."""

from pathlib import Path
from typing import Annotated

import typer

from dynalens.app.cli.options import DeviceOption

APP_SCRIPT_PATH = Path(__file__).parents[2] / "main.py"


def serve_app(
    port: Annotated[int, typer.Option("--port", min=1, max=65535)] = 8501,
    host: Annotated[
        str, typer.Option("--host", help="The address to bind. 0.0.0.0 accepts remote connections.")
    ] = "127.0.0.1",
    base_url_path: Annotated[
        str | None, typer.Option("--path", help="Serve under this URL path, as a reverse proxy may need.")
    ] = None,
    is_shared: Annotated[
        bool | None,
        typer.Option(
            "--shared/--no-shared",
            help="Whether to treat all clients as untrusted. By default, only remote clients are untrusted.",
        ),
    ] = None,
    model_names: Annotated[
        list[str] | None,
        typer.Option(
            "--model", help="A checkpoint, timm:NAME or torchvision:NAME to offer to all clients. Repeatable."
        ),
    ] = None,
    allow_training: Annotated[
        bool | None,
        typer.Option(
            "--train/--no-train", help="Whether clients may train. By default, only trusted clients may."
        ),
    ] = None,
    device_name: DeviceOption = "auto",
) -> None:
    """Open the app in a browser."""
    from dynalens.app.server.config import ServerConfig, export_server_config
    from dynalens.app.server.streamlit_compat import run_streamlit

    # Invalid models and devices are rejected now, not on a client's first request.
    if model_names:
        from dynalens.backend import load_model

        for name in model_names:
            load_model(name)
    if device_name != "auto":
        from dynalens.backend.device import resolve_device

        resolve_device(device_name)
    export_server_config(
        ServerConfig(
            device_name, tuple(model_names or ()), is_shared=is_shared, allow_training=allow_training
        )
    )
    streamlit_flags = [f"--server.port={port}", f"--server.address={host}"]
    if base_url_path is not None:
        streamlit_flags.append(f"--server.baseUrlPath={base_url_path.strip('/')}")
    run_streamlit(APP_SCRIPT_PATH, streamlit_flags)
