"""The interface that the live camera, recordings and the simulator implement."""

from typing import Protocol

from lensfr.device.camera.frame import Frame


class FrameSource(Protocol):
    # A recorded source cannot respond to a new liveness challenge.
    is_recorded: bool

    @property
    def description(self) -> str: ...

    def capture_frame(self, hold_exposure: bool = False, fast: bool = False) -> Frame:
        """Return the next frame. With `hold_exposure`, the exposure changes only if it must.

        With `fast`, a sensor changes to `FAST_FRAME_RATE`.
        """
