"""What the status light, the buzzer and the speaker tell the person at the door."""

from dataclasses import dataclass, replace

from lensfr.device.hardware.patterns import (
    BlinkPattern,
    Colour,
    make_beep_pattern,
    make_blink_pattern,
    make_steady_pattern,
)


@dataclass(frozen=True)
class Indication:
    name: str
    light: BlinkPattern[Colour]
    sound: BlinkPattern[bool] | None = None
    speech: str | None = None


IDLE = Indication("idle", make_steady_pattern("off"))
LOOKING = Indication("looking", make_steady_pattern("amber"))
COME_CLOSER = Indication(
    "come_closer", make_blink_pattern("amber", 0.5), speech="Come closer, and face the camera"
)
SHOW_FACE = Indication("show_face", LOOKING.light, speech="Look at the camera")
SECOND_CREDENTIAL = Indication(
    "second_credential", make_blink_pattern("green", 0.5), speech="Now use your card or your PIN"
)
GRANTED = Indication("granted", make_steady_pattern("green"), make_beep_pattern(1, 0.5), "Come in")
REFUSED = Indication(
    "refused",
    make_steady_pattern("red"),
    make_beep_pattern(3, 0.08),
    "Sorry, the door stays locked",
)
WAIT = Indication("wait", make_blink_pattern("red", 0.5), speech="Please wait, and then try again")
RELEASED = Indication("released", make_steady_pattern("green"))
OUT_OF_SERVICE = Indication("out_of_service", make_steady_pattern("red"))
CLOSE_THE_DOOR = Indication(
    "close_the_door",
    make_blink_pattern("red", 0.25),
    make_beep_pattern(1, 0.25, interval=0.5),
    "Please close the door",
)
ENROLLED = Indication(
    "enrolled",
    make_steady_pattern("green"),
    make_beep_pattern(1, 1.0),
    "Thank you. You are enrolled",
)
NOT_ENROLLED = Indication(
    "not_enrolled", REFUSED.light, REFUSED.sound, "The enrolment did not finish"
)


def create_pose_indication(pose_number: int, speech: str) -> Indication:
    """Return an enrolment prompt that flashes and beeps `pose_number` times."""
    sound = make_beep_pattern(pose_number, 0.17, interval=3.0)
    steps: list[tuple[Colour, float]] = [
        ("green" if is_on else "off", seconds) for is_on, seconds in sound.steps
    ]
    return Indication(f"pose_{pose_number}", BlinkPattern(tuple(steps)), sound, speech)


def select_denial_indication(reason: str | None) -> Indication:
    if reason in ("sunglasses", "mask"):
        return replace(REFUSED, speech=f"Please take off your {reason}, and come back")
    return WAIT if reason == "too_many_tries" else REFUSED


def create_advice_indication(speech: str) -> Indication:
    return Indication(COME_CLOSER.name, COME_CLOSER.light, speech=speech)
