"""The Streamlit app and the `dynalens` command. Process-wide settings belong here, never in `backend`."""

import os
import warnings

# huggingface_hub and hf_xet read this on import.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# For a user's factory that downloads weights: a timeout of over 24 days overflows in the HTTP client.
if (_timeout := os.environ.get("HF_HUB_ETAG_TIMEOUT", "")).isdecimal():
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(_timeout), 24 * 3600))
# The C allocator keeps smaller blocks for the thread that freed them, and so holds one image a thread.
os.environ.setdefault("PILLOW_BLOCK_SIZE", "64m")
# Warnings about a file's size or metadata, which `open_photo` either reads regardless or refuses.
warnings.filterwarnings("ignore", message="Image size", module=r"PIL\.Image")
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.\w+ImagePlugin")
