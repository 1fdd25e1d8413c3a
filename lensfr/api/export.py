"""All the data that is stored about one person, for a subject access request."""

import io
import json
import zipfile
from base64 import b64encode
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lensfr.device.audit.entry import LogEntry, write_csv
from lensfr.device.gallery.person import Person, StoredFace

if TYPE_CHECKING:
    from lensfr.device.gallery.learnt_samples import LearntSample


@dataclass(frozen=True)
class Export:
    person: Person
    faces: list[StoredFace]
    events: list[LogEntry]
    learnt: "list[LearntSample]"

    def as_json(self) -> dict[str, Any]:
        """Return the person, events and face samples. Each sample's `png` is in Base64."""
        faces = [face._asdict() | {"png": b64encode(face.png).decode()} for face in self.faces]
        learnt = [
            {"time": time.isoformat(), "model": model, "embedding": embedding.tolist()}
            for time, model, embedding in self.learnt
        ]
        return self.person.as_json() | {
            "events": [entry.as_json() for entry in self.events],
            "faces": faces,
            "learnt": learnt,
        }

    def as_zip(self) -> bytes:
        """Return a zip file with `as_json`, the samples as PNG files and the events as CSV."""
        file = io.BytesIO()
        table = io.StringIO()
        write_csv(self.events, table, doors=bool(self.person.door))
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("person.json", json.dumps(self.as_json(), ensure_ascii=False))
            archive.writestr("events.csv", table.getvalue())
            for face in self.faces:
                archive.writestr(f"faces/{face.id}.png", face.png)
        return file.getvalue()
