"""Selects the indication for the person at the door, and plays it by light, buzzer and speech."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from lensfr.device.daemon.event_writer import EventWriter
from lensfr.device.door import indications
from lensfr.device.door.indications import Indication
from lensfr.device.door.state import DoorState
from lensfr.device.hardware.indicators import Indicators
from lensfr.device.hardware.patterns import Colour, IndicatorState
from lensfr.device.hardware.speaker import Speaker
from lensfr.device.storage.config import SignalSettings
from lensfr.device.worker import Worker
from lensfr.errors import PinError

_TICK_INTERVAL_SECONDS = 0.025
_OUTCOME_SECONDS = 2.0
_MIN_ADVICE_SECONDS = 1.0  # so that a face at the limit of the range does not make advice flicker
_COLOUR_FREEZE_TIMEOUT_SECONDS = 5.0  # in case the frame loop hangs during a challenge
_RETRY_INTERVAL_SECONDS = 2.0
_COMPONENTS_NEEDED_TO_GRANT = {"recognition", "camera", "gallery", "lock", "log"}


class Annunciator:
    def __init__(
        self,
        settings: SignalSettings | None,
        events: EventWriter,
        panel_display: IndicatorState | None,
    ) -> None:
        """`panel_display`, if given, drives the light and the buzzer except during an enrolment."""
        self._settings = settings
        self._events = events
        self._panel_display = panel_display
        self._local_display = IndicatorState()
        self._speaker = Speaker(settings.sound_card) if settings and settings.speech else None
        self._indicators: Indicators | None = None
        self._pin_fault: str | None = None
        self._mutex = threading.RLock()

        self._enrolment_indication: Indication | None = None
        self._outcome_indication = indications.IDLE
        self._door_indication: Indication | None = None
        self._visitor_indication: Indication | None = None
        self._claim_indication: Indication | None = None

        self._playing = indications.IDLE
        self._last_speech: str | None = None
        self._colour: Colour = "off"
        self._outcome_until = -math.inf
        self._advice_until = -math.inf
        self._colour_frozen_until = -math.inf
        self._retry_at = -math.inf

    @property
    def indication(self) -> Indication:
        """The current indication with the highest precedence."""
        outcome = self._outcome_indication if time.monotonic() < self._outcome_until else None
        return (
            self._enrolment_indication
            or outcome
            or self._door_indication
            or self._visitor_indication
            or self._claim_indication
            or indications.IDLE
        )

    @contextmanager
    def play_in_background(self) -> Iterator[None]:
        worker = Worker("annunciator", self._run_tick, _TICK_INTERVAL_SECONDS)
        try:
            with worker if self._settings else nullcontext():
                yield
        finally:
            if self._indicators:
                self._indicators.close()
            if self._speaker:
                self._speaker.stop_speech()

    def update_door_state(self, state: DoorState) -> None:
        if {"held_open", "forced_open"} & set(state.alarms) and state.reason != "fire":
            self._door_indication = indications.CLOSE_THE_DOOR
        elif state.lock == "open":
            self._door_indication = indications.RELEASED
        elif state.lockdown or _COMPONENTS_NEEDED_TO_GRANT & state.problems.keys():
            self._door_indication = indications.OUT_OF_SERVICE
        else:
            self._door_indication = None

    def update_visitor(
        self, visitor: Indication | None, enrolment: Indication | None, is_challenging: bool
    ) -> None:
        """Set the visitor's and the enrolment's indications. Call this before each frame.

        The status light also illuminates the face, so its colour is set now and then frozen for
        as long as `is_challenging` is true.
        """
        with self._mutex:
            now = time.monotonic()
            may_change = is_challenging or now >= self._advice_until
            if visitor != self._visitor_indication and may_change:
                # The displayed outcome belongs to the previous visitor.
                if self._visitor_indication is None:
                    self._outcome_until = -math.inf
                self._visitor_indication = visitor
                is_advice = visitor is not None and visitor.name == indications.COME_CLOSER.name
                self._advice_until = now + _MIN_ADVICE_SECONDS if is_advice else now
            self._enrolment_indication = enrolment
            if not is_challenging:
                self._colour_frozen_until = -math.inf
            self._update_outputs()
            if is_challenging:
                self._colour_frozen_until = now + _COLOUR_FREEZE_TIMEOUT_SECONDS

    def update_claim(self, prompt: Indication | None) -> None:
        """Set the prompt for the credential that the person at the door has yet to present."""
        self._claim_indication = prompt

    def show_outcome(self, outcome: Indication) -> None:
        with self._mutex:
            self._outcome_indication = outcome
            self._outcome_until = time.monotonic() + _OUTCOME_SECONDS
            self._playing = indications.IDLE  # restarts the pattern if the outcome is repeated

    def _update_outputs(self) -> None:
        if (indication := self.indication) != self._playing:
            self._playing = indication
            self._local_display.light.play_pattern(indication.light)
            self._local_display.sound.play_pattern(indication.sound)
        is_enrolment_outcome = indication in (indications.ENROLLED, indications.NOT_ENROLLED)
        display = self._local_display
        if self._panel_display and not (self._enrolment_indication or is_enrolment_outcome):
            display = self._panel_display
        if time.monotonic() >= self._colour_frozen_until:
            self._colour = display.get_colour()
        if self._indicators:
            try:
                self._indicators.set_outputs(self._colour, display.is_sounding())
            except PinError as error:
                self._indicators.close()
                self._indicators = None
                self._pin_fault = str(error)

    def _open_indicators(self) -> None:
        if self._settings and self._indicators is None and time.monotonic() >= self._retry_at:
            self._retry_at = time.monotonic() + _RETRY_INTERVAL_SECONDS
            try:
                self._indicators = Indicators(self._settings)
                self._pin_fault = None
            except PinError as error:
                self._pin_fault = str(error)

    def _run_tick(self) -> None:
        with self._mutex:
            self._open_indicators()
            self._update_outputs()
            speech = self._playing.speech
        if self._speaker and speech and speech != self._last_speech:
            self._speaker.speak_text(speech)
        self._last_speech = speech
        speech_fault = self._speaker.get_fault() if self._speaker else None
        self._events.set_fault("signals", self._pin_fault or speech_fault)
