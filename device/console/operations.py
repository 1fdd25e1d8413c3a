"""Cancellation of slow requests, which a client names in the header `Operation-Id`."""

from collections import deque
from typing import Annotated

from anyio import from_thread
from fastapi import Depends, Header, Request

from lensfr.device.console.errors import ApiError

MAX_CANCELLED_IDS = 1000
MAX_ID_LENGTH = 64


class CancelledOperations:
    """The latest cancelled ids. A cancellation may arrive before the request that it names."""

    def __init__(self) -> None:
        self.ids: deque[str] = deque(maxlen=MAX_CANCELLED_IDS)


class Operation:
    """The current request. Its methods must be called from the route's worker thread."""

    def __init__(
        self, request: Request, operation_id: Annotated[str | None, Header()] = None
    ) -> None:
        self._request = request
        self._id = operation_id

    def is_cancelled(self) -> bool:
        """Return whether the client has cancelled the request, or has disconnected."""
        cancelled: CancelledOperations = self._request.app.state.cancelled_operations
        return self._id in cancelled.ids or from_thread.run(self._request.is_disconnected)

    def raise_if_cancelled(self) -> None:
        if self.is_cancelled():
            raise ApiError(400, "cancelled", "The request was cancelled, and changed nothing.")


OperationDependency = Annotated[Operation, Depends()]
