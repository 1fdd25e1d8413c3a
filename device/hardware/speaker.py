"""Speaks through espeak-ng, on an ALSA sound card."""

import os
import re
import subprocess

_HINT = "Under [signals], set sound_card to a name that `aplay -l` lists, or set speech = false."


class Speaker:
    def __init__(self, sound_card: str | None = None) -> None:
        """`sound_card` is a card's name as `aplay -l` lists it, or None for ALSA's default."""
        self._environment = os.environ | {"ALSA_CARD": sound_card} if sound_card else None
        self._process: subprocess.Popen[bytes] | None = None
        self._fault: str | None = None

    def speak_text(self, text: str) -> None:
        """Start speaking `text`, and interrupt any earlier speech."""
        self.stop_speech()
        try:
            self._process = subprocess.Popen(
                ["espeak-ng", "--", text],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env=self._environment,
            )
        except OSError as error:
            self._fault = f"espeak-ng cannot be run ({error}). Run: sudo apt install espeak-ng"

    def get_fault(self) -> str | None:
        """Return why the last finished utterance failed, or None."""
        if self._process and self._process.poll() is not None:
            process = self._process
            self._process = None
            # Without a sound device, espeak-ng prints an error and still exits with 0.
            error = re.search(b"(?m)^error: (.*)", process.communicate()[1])
            cause = error[1].decode(errors="replace") if error else process.returncode
            self._fault = f"espeak-ng could not speak ({cause}). {_HINT}" if cause else None
        return self._fault

    def stop_speech(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.communicate()
