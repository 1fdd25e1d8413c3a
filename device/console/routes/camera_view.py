"""The installer's live view, which holds the camera for as long as it is polled."""

import threading
from base64 import b64encode
from collections.abc import Generator
from typing import TYPE_CHECKING

from fastapi import Request
from pydantic import BaseModel, Field

from lensfr.api.installation import Installation
from lensfr.device.console.routing import InstallationDependency, create_router

if TYPE_CHECKING:
    from lensfr.calibrate.view import CameraView

_IDLE_TIMEOUT_SECONDS = 10.0
_MAX_IMAGE_SIDE = 512

router = create_router("health")


class CameraViewResponse(BaseModel):
    picture: str = Field(description="The raw frame, as a JPEG data URL.")
    aim: float | None = Field(description="The distance off centre, as a fraction of the frame.")
    sharpness: float | None = Field(description="In dB.")
    figures: dict[str, str] = Field(description="The figures as text, by heading.")
    advice: list[str]


class CameraViewSession:
    """Keeps the camera open between requests, and releases it when they stop."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._views: Generator[CameraView] | None = None
        self._idle_timer: threading.Timer | None = None

    def capture_view(self, installation: Installation) -> "CameraView":
        with self._mutex:
            if self._idle_timer:
                self._idle_timer.cancel()
            views = self._views or installation.watch_camera()
            self._views = None  # a generator that raises is finished
            view = next(views)
            self._views = views
            self._idle_timer = threading.Timer(_IDLE_TIMEOUT_SECONDS, self.release_camera)
            self._idle_timer.daemon = True
            self._idle_timer.start()
            return view

    def release_camera(self) -> None:
        with self._mutex:
            if self._views:
                self._views.close()
            self._views = None


@router.post("/camera-view")
def capture_camera_view(
    request: Request, installation: InstallationDependency
) -> CameraViewResponse:
    """Return the next view. Nobody is recognised until 10 seconds after the last request."""
    from lensfr.device.imaging.image_io import encode_jpeg

    session: CameraViewSession = request.app.state.camera_view_session
    view = session.capture_view(installation)
    encoded = b64encode(encode_jpeg(view.image, _MAX_IMAGE_SIDE)).decode()
    return CameraViewResponse(
        picture=f"data:image/jpeg;base64,{encoded}",
        aim=view.aim,
        sharpness=view.sharpness,
        figures=view.format_figures(),
        advice=view.advice,
    )
