"""A door that recognises faces with a camera that has no lens. See `Installation`."""

import importlib
import os
from typing import TYPE_CHECKING

# onnxruntime reports usage over the network unless this is set before its first import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# A small file can claim to be a picture that would fill the memory. No camera exceeds this.
os.environ["OPENCV_IO_MAX_IMAGE_PIXELS"] = str(210_000_000)

if TYPE_CHECKING:
    from lensfr.api.public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """The API loads on first use, so that `lensfr --help` does not wait for it."""
        if name[0].isupper() or name == "__all__":
            return getattr(importlib.import_module("lensfr.api.public"), name)
        raise AttributeError(f"module 'lensfr' has no attribute {name!r}")
