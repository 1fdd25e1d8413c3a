"""The door's entities in Home Assistant, and their states."""

import json
from typing import Any, NamedTuple

from lensfr.device.audit.event import DECISION_EVENT_TYPES
from lensfr.device.door.alarms import ALARMS_BY_INPUT
from lensfr.device.door.state import DoorState
from lensfr.device.storage.config import Config, InputName

_UNKNOWN = "None"  # Home Assistant's payload for an unknown state


class Entity(NamedTuple):
    component: str
    fields: dict[str, Any] | None  # discovery fields; None if the component is not fitted


def create_entities(config: Config, topic: str) -> dict[str, Entity]:
    """Return the entities, keyed by the last segment of their topics."""
    has_contact = config.door_contact is not None
    sensors = {
        "lock": ("Lock", "lock", config.lock.is_relay),
        "door": ("Door", "door", has_contact),
        "held_open": ("Held open", "problem", has_contact),
        "forced_open": ("Forced open", "safety", has_contact),
        "fire_alarm": ("Fire alarm", "smoke", config.fire_alarm is not None),
        "tamper": ("Tamper", "tamper", config.tamper is not None),
        "exit_stuck": ("Exit button stuck", "problem", config.exit_button is not None),
        "lockdown": ("Lockdown", "safety", True),
        "health": ("Health", "problem", True),
    }
    decision = {
        "name": "Decision",
        "event_types": DECISION_EVENT_TYPES,
        "state_topic": f"{topic}/event",
    }
    entities = {"event": Entity("event", decision)}
    for key, (name, device_class, is_fitted) in sensors.items():
        fields = {"name": name, "device_class": device_class, "state_topic": f"{topic}/{key}"}
        if key == "health":
            fields |= {"json_attributes_topic": f"{topic}/problems"}
        entities[key] = Entity("binary_sensor", fields if is_fitted else None)
    button = {
        "name": "Unlock",
        "command_topic": f"{topic}/unlock",
        "command_template": '{"time": "{{ now().isoformat() }}"}',
    }
    entities["unlock"] = Entity(
        "button", button if config.mqtt and config.mqtt.allow_unlock else None
    )
    return entities


def format_payloads(state: DoorState, entities: dict[str, Entity]) -> dict[str, str]:
    """Return the payload for each fitted sensor, keyed like `entities`."""

    def get_reading(name: InputName, is_on: bool) -> bool | None:
        return is_on if name in state.inputs and name not in state.problems else None

    states = {
        "lock": {"open": True, "shut": False}.get(state.lock),
        "door": get_reading("door_contact", state.inputs.get("door_contact", False)),
        "lockdown": state.lockdown,
        "health": bool(state.problems),
    }
    for name, alarms in ALARMS_BY_INPUT.items():
        states |= {alarm: get_reading(name, alarm in state.alarms) for alarm in alarms}
    labels = {True: "ON", False: "OFF", None: _UNKNOWN}
    payloads = {key: labels[is_on] for key, is_on in states.items() if entities[key].fields}
    return {"problems": json.dumps(state.problems)} | payloads
