"""The settings in `config.toml`. A missing key has a safe default; an unknown key is an error."""

import re
from dataclasses import dataclass, field, is_dataclass
from typing import Annotated, Any, Literal, get_args

from lensfr.device.storage.records import constrain_field, convert_field, require_pattern

DEFAULT_LIGHT_CHANGES = 5  # the default of `lights.changes`, the liveness challenge's length
DEFAULT_HELD_OPEN_SECONDS = 30.0

_BOARD_PULL_UP_PINS = (2, 3)  # their 1.8 kΩ resistors overpower an external pull-down

InputName = Literal["exit_button", "door_contact", "fire_alarm", "tamper", "doorbell"]
INPUTS: tuple[InputName, ...] = get_args(InputName)

_CaseInsensitive = convert_field(
    lambda value: value.strip().lower() if isinstance(value, str) else value
)

DistanceName = Literal[
    "central",
    "min",
    "min-corners",
    "mean",
    "mean-corners",
    "max",
    "max-corners",
    "hausdorff-mean",
    "hausdorff-max",
]

_Pin = Annotated[int, constrain_field(ge=0, le=27)]  # a BCM number
_AbsolutePath = Annotated[str, require_pattern("^/", "a path in quotes that starts with /")]
_OsdpKey = Annotated[str, require_pattern("^[0-9A-Fa-f]{32}$", "32 hexadecimal digits in quotes")]
_SoundCard = Annotated[str, require_pattern(r"^[\w-]+$", "an ALSA card's name in quotes")]
_Host = Annotated[
    str, require_pattern(r"^[\w.:-]+$", "a host's name or address in quotes, and not a URL")
]
_MqttId = Annotated[
    str, require_pattern("^[A-Za-z0-9_-]{1,64}$", "1 to 64 letters, digits, - or _, in quotes")
]
_DoorName = Annotated[
    str,
    require_pattern(r"^[^\p{Cc}\p{Zl}\p{Zp}]{1,64}$", "one line of 1 to 64 characters in quotes"),
]
_Facility = Annotated[int, constrain_field(ge=0, le=65535)]
_Days = Annotated[int, constrain_field(ge=1, le=3660)]
_Urls = Annotated[list[str], constrain_field(max_length=10)]


@dataclass(frozen=True, kw_only=True)
class LockSettings:
    kind: Annotated[
        Literal["none", "lcus", "kmtronic", "numato", "waveshare", "gpio", "osdp"], _CaseInsensitive
    ] = "none"
    port: _AbsolutePath | None = None
    channel: Annotated[int, constrain_field(ge=1, le=8)] = 1
    address: Annotated[int, constrain_field(ge=0, le=247)] = 1
    pin: _Pin | None = None
    active_low: bool = False
    relay_on: Annotated[Literal["unlocks", "locks"], _CaseInsensitive] = "unlocks"
    seconds: Annotated[float, constrain_field(ge=0.1, le=30)] = 3
    baud: Literal[9600, 19200, 38400, 57600, 115200, 230400] = 9600
    key: _OsdpKey | None = None
    card_bits: Literal[26, 34, 37] = 26
    facility: _Facility | None = None

    @property
    def is_relay(self) -> bool:
        """Whether this device drives the lock itself, unlike an OSDP panel's reader."""
        return self.kind not in ("none", "osdp")

    @property
    def is_on_while_undriven(self) -> bool:
        """Whether the relay switches on whenever no process holds its pin, as during a boot."""
        return self.kind == "gpio" and self.pin in _BOARD_PULL_UP_PINS and not self.active_low

    def __post_init__(self) -> None:
        if self.kind == "gpio" and self.pin is None:
            raise ValueError('kind "gpio" needs lock.pin, the BCM number')
        if self.kind not in ("none", "gpio") and self.port is None:
            raise ValueError(f'kind "{self.kind}" needs lock.port, such as "/dev/serial/by-id/…"')
        if self.kind == "osdp" and (self.key is None or self.address > 126):
            raise ValueError(
                'kind "osdp" needs an address up to 126, and lock.key: 32 hex digits, which the '
                "panel can also set through `lensfr pair`"
            )
        if self.kind == "waveshare" and self.address == 0:
            raise ValueError("lock.address 0 would switch every board on the line")

    @staticmethod
    def prepare_values(values: Any) -> Any:
        if isinstance(values, dict) and "kind" not in values and values.keys() & {"port", "pin"}:
            raise ValueError("a port or pin needs lock.kind, to say what is connected there")
        return values


@dataclass(frozen=True, kw_only=True)
class InputSettings:
    pin: _Pin
    # There is no default, because a wrong polarity for the fire alarm would unlock the door.
    normally: Annotated[Literal["open", "closed"], _CaseInsensitive]

    def is_active(self, is_closed: bool) -> bool:
        return is_closed == (self.normally == "open")


@dataclass(frozen=True, kw_only=True)
class ContactSettings(InputSettings):
    held_open_seconds: Annotated[float, constrain_field(ge=1, le=3600)] = DEFAULT_HELD_OPEN_SECONDS
    report_forced: bool = True


@dataclass(frozen=True, kw_only=True)
class SignalSettings:
    red_pin: _Pin | None = None
    green_pin: _Pin | None = None
    buzzer_pin: _Pin | None = None
    speech: bool = False
    sound_card: _SoundCard | None = None


@dataclass(frozen=True, kw_only=True)
class ReaderSettings:
    d0_pin: _Pin | None = None
    d1_pin: _Pin | None = None
    facility: _Facility | None = None
    card_device: _AbsolutePath | None = None
    keypad_device: _AbsolutePath | None = None
    two_credentials: bool = False

    def __post_init__(self) -> None:
        if (self.d0_pin is None) != (self.d1_pin is None):
            raise ValueError("a Wiegand reader needs both reader.d0_pin and reader.d1_pin")
        if self.facility is not None and self.d0_pin is None:
            raise ValueError("reader.facility applies only to a Wiegand reader; remove it")
        if self.card_device and self.card_device == self.keypad_device:
            raise ValueError(
                "card_device and keypad_device must differ, or anyone could type a card's number"
            )


@dataclass(frozen=True, kw_only=True)
class CameraSettings:
    longest_exposure_ms: Annotated[float, constrain_field(ge=1, le=200)] = 66
    mains_hz: Literal[50, 60] = 50

    @property
    def max_exposure_seconds(self) -> float:
        return self.longest_exposure_ms / 1000


@dataclass(frozen=True, kw_only=True)
class LightSettings:
    left_pin: _Pin
    right_pin: _Pin
    pwm: bool = False
    changes: Annotated[int, constrain_field(ge=1, le=10)] = DEFAULT_LIGHT_CHANGES

    def __post_init__(self) -> None:
        if self.pwm and {self.left_pin, self.right_pin} not in ({12, 13}, {18, 19}):
            raise ValueError("pwm = true needs the lamps on GPIO 12 and 13, or on 18 and 19")


@dataclass(frozen=True, kw_only=True)
class MatchSettings:
    stranger_odds: Annotated[int, constrain_field(ge=100, le=1_000_000_000)] = 10_000
    distance: Annotated[Literal["pooled", DistanceName], _CaseInsensitive] = "pooled"
    learn: bool = True


@dataclass(frozen=True, kw_only=True)
class ConsoleSettings:
    listen: str
    certificate: str | None = None
    key: str | None = None
    hosts: list[str] = field(default_factory=list)  # more values that the Host header may have

    def __post_init__(self) -> None:
        if not re.fullmatch(".+:[0-9]{1,5}", self.listen):
            raise ValueError("listen needs an address and a port, such as 127.0.0.1:8080")
        if (self.certificate is None) != (self.key is None):
            raise ValueError("TLS needs both console.certificate and console.key")


@dataclass(frozen=True, kw_only=True)
class MqttSettings:
    host: _Host
    port: Annotated[int, constrain_field(ge=1, le=65535)] | None = None
    username: str | None = None
    password: str | None = None
    tls: bool = True
    ca_file: str | None = None
    id: _MqttId = "door"
    allow_unlock: bool = False


@dataclass(frozen=True, kw_only=True)
class NotificationSettings:
    urls: _Urls = field(default_factory=list, repr=False)
    # None sends the doorbell to `urls`.
    doorbell_urls: _Urls | None = field(default=None, repr=False)
    door_name: _DoorName | None = None


@dataclass(frozen=True, kw_only=True)
class LogSettings:
    days: _Days = 90
    events: Annotated[int, constrain_field(ge=100, le=10_000_000)] = 100_000


@dataclass(frozen=True, kw_only=True)
class PrivacySettings:
    erase_after_days: _Days | None = None


@dataclass(frozen=True, kw_only=True)
class Config:
    version: Literal[2] = 2
    liveness: Annotated[Literal["lights", "off"], _CaseInsensitive] = "lights"
    trust_clock: bool = False
    lock: LockSettings = LockSettings()
    exit_button: InputSettings | None = None
    door_contact: ContactSettings | None = None
    fire_alarm: InputSettings | None = None
    tamper: InputSettings | None = None
    doorbell: InputSettings | None = None
    signals: SignalSettings | None = None
    reader: ReaderSettings | None = None
    camera: CameraSettings = CameraSettings()
    lights: LightSettings | None = None
    matching: MatchSettings = MatchSettings()
    console: ConsoleSettings | None = None
    mqtt: MqttSettings | None = None
    notifications: NotificationSettings | None = None
    log: LogSettings = LogSettings()
    privacy: PrivacySettings = PrivacySettings()

    @property
    def inputs(self) -> dict[InputName, InputSettings]:
        return {name: settings for name in INPUTS if (settings := getattr(self, name))}

    @property
    def needs_two_credentials(self) -> bool:
        return self.reader is not None and self.reader.two_credentials

    @property
    def changes(self) -> int:
        """The length of the liveness challenge in illuminator changes, or 0 if liveness is off."""
        if self.liveness == "off":
            return 0
        return self.lights.changes if self.lights else DEFAULT_LIGHT_CHANGES

    @staticmethod
    def prepare_values(values: Any) -> Any:
        """Upgrade version 1, whose example file set `distance` to the old default, "min"."""
        if not isinstance(values, dict) or values.get("version") != 1:
            return values
        matching = values.get("matching")
        if isinstance(matching, dict) and str(matching.get("distance")).strip().lower() == "min":
            values = values | {"matching": matching | {"distance": "pooled"}}
        return values | {"version": 2}

    def __post_init__(self) -> None:
        self._validate_distinct_pins()
        self._validate_panel_inputs()

    def _validate_distinct_pins(self) -> None:
        used: dict[int, str] = {}  # the configuration key that uses each pin
        for name, table in vars(self).items():
            for key, pin in vars(table).items() if is_dataclass(table) else ():
                if key.endswith("pin") and pin is not None:
                    if pin in used:
                        raise ValueError(
                            f"{used[pin]} and {name}.{key} are both {pin}; pins must all differ"
                        )
                    used[pin] = f"{name}.{key}"

    def _validate_panel_inputs(self) -> None:
        if self.lock.kind == "osdp" and (
            unused := sorted(self.inputs.keys() - {"tamper", "doorbell"})
        ):
            raise ValueError(
                f"an OSDP panel has the lock, so wire [{unused[0]}] to the panel, and remove it"
            )
