"""Polls the daemon and the health checks, and streams the result to every open tab.

Lists are too large to stream, so the state holds their revisions, and a tab fetches a list again
when its revision changes.
"""

import asyncio
import math
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from lensfr.api.installation import Installation
from lensfr.api.results import Finding, Revision
from lensfr.device.audit.time_zone import reload_time_zone
from lensfr.device.console.auth import Principal
from lensfr.device.console.roles import hide_unknown_card
from lensfr.device.console.schemas import PreviewResponse
from lensfr.device.storage.home import Home
from lensfr.device.storage.tokens import Role
from lensfr.errors import LensfrError, describe_error

POLL_INTERVAL_SECONDS = 0.2
# The page reports a lost connection after twice this time (SILENCE_TIMEOUT_MS in live.js).
DAEMON_TIMEOUT_SECONDS = 3.0
QUICK_CHECK_INTERVAL_SECONDS = 3.0
SLOW_CHECK_INTERVAL_SECONDS = 300.0
# The least time between two runs of the slow checks, while no tab shows the Health view.
BACKGROUND_CHECK_DELAY_SECONDS = 30.0


class SiteSummary(BaseModel):
    door: str = Field(description="This door's name.")
    doors: list[str]


class LiveState(BaseModel):
    """One line of the stream. A field is null while its value is unavailable."""

    clock: str = Field(description="The door's local time, to the second.")
    simulated: bool
    preview: PreviewResponse | None = None
    revision: Revision | None = None
    site: SiteSummary | None = None
    quick_findings: list[Finding] | None = None
    slow_findings: list[Finding] | None = None
    slow_checks_time: str | None = Field(default=None, description="When those were found.")
    role: Role | None = Field(default=None, description="The caller's role.")
    administrator: str | None = Field(default=None, description="The caller's name.")
    monotonic_seconds: float = Field(default=0, description="When the daemon was polled.")


class _Poll(NamedTuple):
    monotonic_time: float
    state: LiveState


class StateStream:
    """Shares each poll between all tabs, so that their number does not load the daemon."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._poll_lock = asyncio.Lock()
        self._last_polls: dict[bool, _Poll] = {}  # By whether the poll includes pictures.
        self._quick_checks = HealthPoller(
            lambda: Installation(home).status("quick"), QUICK_CHECK_INTERVAL_SECONDS
        )
        self._slow_checks = HealthPoller(
            lambda: Installation(home).status("slow"), SLOW_CHECK_INTERVAL_SECONDS
        )

    async def stream_lines(
        self, request: Request, principal: Principal, with_pictures: bool, with_slow_checks: bool
    ) -> AsyncIterator[str]:
        """Yield a `LiveState` as a line of JSON whenever it changes.

        The state includes the clock, so there is a line each second. The credential is checked
        that often too, and the stream ends when it is no longer valid. A picture is left out of
        a line if the previous line had the same one.
        """
        if with_slow_checks:
            self._slow_checks.expire_findings()
        sent_state: LiveState | None = None
        while not await request.is_disconnected():
            poll = await self._get_recent_poll(with_pictures)
            state = self._add_findings(poll.state, with_slow_checks)
            is_new_second = sent_state is None or state.clock != sent_state.clock
            if is_new_second and not principal.is_still_valid():
                return
            if state != sent_state:
                unchanged_pictures = _find_unchanged_pictures(sent_state, state)
                sent_state = state
                envelope: dict[str, object] = {
                    "administrator": principal.name,
                    "role": principal.role,
                    "monotonic_seconds": poll.monotonic_time,
                }
                if state.preview and principal.role == "viewer":  # a card number is a credential
                    envelope["preview"] = state.preview.model_copy(update={"unknown_card": None})
                if state.quick_findings:
                    envelope["quick_findings"] = hide_unknown_card(principal, state.quick_findings)
                line = state.model_copy(update=envelope)
                yield line.model_dump_json(exclude={"preview": unchanged_pictures}) + "\n"
            await asyncio.sleep(POLL_INTERVAL_SECONDS)

    async def _get_recent_poll(self, with_pictures: bool) -> _Poll:
        """Return the last poll, or a new one if that is `POLL_INTERVAL_SECONDS` old."""
        async with self._poll_lock:
            poll = self._last_polls.get(with_pictures)
            if poll and time.monotonic() - poll.monotonic_time < POLL_INTERVAL_SECONDS:
                return poll
            state = await run_in_threadpool(self._read_state, with_pictures)
            poll = _Poll(time.monotonic(), state)
            self._last_polls[with_pictures] = poll
            if state.preview is None:
                # The daemon did not answer. Spare the other tabs from waiting for the same timeout.
                self._last_polls[not with_pictures] = poll
            return poll

    def _read_state(self, with_pictures: bool) -> LiveState:
        reload_time_zone()
        preview = revision = site = None
        with Installation(self._home) as installation:
            with suppress(LensfrError, OSError):
                reply = installation.daemon.ask(
                    "preview", DAEMON_TIMEOUT_SECONDS, pictures=with_pictures
                )
                preview = PreviewResponse.model_validate(reply)
            with suppress(LensfrError, OSError):
                revision = installation.revision()
                if door_name := installation.site.name:
                    site = SiteSummary(door=door_name, doors=installation.site.doors())
        return LiveState(
            clock=_format_local_time(),
            simulated=self._home.is_simulated,
            preview=preview,
            revision=revision,
            site=site,
        )

    def _add_findings(self, state: LiveState, with_slow_checks: bool) -> LiveState:
        """Return `state` with the results of the health checks.

        The slow checks read every stored face, so they follow each change at once only while a tab
        shows them. Other tabs get their last findings, for the fault indicator.
        """
        if state.preview is None:
            return state
        door_state = state.preview.door
        # `cue`, the visitor's indication, changes during each visit and does not affect health.
        quick_key = replace(door_state, cue=None)
        quick_result = self._quick_checks.get_result(quick_key)
        findings: dict[str, object] = {"quick_findings": quick_result and quick_result.findings}

        slow_key = (
            sorted(door_state.problems),
            state.revision and state.revision.people,
            [_read_modification_time(path) for path in (self._home.calibration, self._home.models)],
        )
        min_age_seconds = 0 if with_slow_checks else BACKGROUND_CHECK_DELAY_SECONDS
        slow_result = self._slow_checks.get_result(slow_key, min_age_seconds)
        if slow_result and (slow_result.cache_key == slow_key or not with_slow_checks):
            findings["slow_findings"] = slow_result.findings
            findings["slow_checks_time"] = slow_result.local_time
        return state.model_copy(update=findings)


def _find_unchanged_pictures(previous: LiveState | None, current: LiveState) -> set[str]:
    if not (previous and previous.preview and current.preview):
        return set()
    return {
        name
        for name in ("sensor", "reconstruction", "face")
        if (picture := getattr(current.preview, name))
        and picture == getattr(previous.preview, name)
    }


def _read_modification_time(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return None


def _format_local_time() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


class _CheckResult(NamedTuple):
    monotonic_time: float
    cache_key: object
    findings: list[Finding]
    local_time: str


class HealthPoller:
    """Runs health checks on a background thread, and caches their findings."""

    def __init__(self, run_checks: Callable[[], list[Finding]], interval_seconds: float) -> None:
        self._run_checks = run_checks
        self._interval_seconds = interval_seconds
        self._result = _CheckResult(-math.inf, None, [], "")
        self._thread = threading.Thread()

    def expire_findings(self) -> None:
        """Make the next call of `get_result` run the checks again."""
        self._result = self._result._replace(cache_key=None)

    def get_result(self, cache_key: object, min_age_seconds: float = 0) -> _CheckResult | None:
        """Return the cached result, or None if it is older than two intervals.

        A refresh starts when the interval has passed, or when `cache_key` has changed and the
        result is at least `min_age_seconds` old.
        """
        result = self._result
        age_seconds = time.monotonic() - result.monotonic_time
        is_outdated = cache_key != result.cache_key and age_seconds >= min_age_seconds
        if (is_outdated or age_seconds > self._interval_seconds) and not self._thread.is_alive():
            self._thread = threading.Thread(
                target=self._refresh_findings, args=[cache_key], daemon=True
            )
            self._thread.start()
        return None if age_seconds > 2 * self._interval_seconds else result

    def _refresh_findings(self, cache_key: object) -> None:
        try:
            findings = self._run_checks()
        except (LensfrError, OSError) as error:
            findings = [Finding("checks", False, describe_error(error))]
        self._result = _CheckResult(time.monotonic(), cache_key, findings, _format_local_time())
