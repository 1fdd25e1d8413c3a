"""The registry of known models, and the selection of the active model for each role."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from lensfr import models
from lensfr.device.inference.input_convention import infer_input_convention
from lensfr.device.inference.manifest import Manifest, Role, compute_sha256
from lensfr.device.storage.files import create_private_directory, write_atomically
from lensfr.errors import ModelError

if TYPE_CHECKING:
    from lensfr.device.inference.session import Network

PACKAGE_MODEL_DIRECTORY = Path(models.__file__).parent
_SELECTION_FORMAT_VERSION = 1
_OWNER_CREDIT = "Supplied by the owner"


class ModelRegistry:
    def __init__(self, directory: Path) -> None:
        """`directory` holds the downloaded and the custom models."""
        self.directory = directory
        self.selection_path = directory / "in-use"

    def read_manifests(self) -> dict[str, Manifest]:
        """Return the packaged and the local manifests by model name."""
        packaged = map(Manifest.read_file, sorted(PACKAGE_MODEL_DIRECTORY.glob("*.json")))
        manifests = {manifest.name: manifest for manifest in packaged}
        for local in map(Manifest.read_file, sorted(self.directory.glob("*.json"))):
            # A local manifest overrides a packaged one only for the same weights, because its
            # thresholds were measured on them.
            if manifests.get(local.name, local).sha256 == local.sha256:
                manifests[local.name] = local
        return manifests

    def get_or_create_manifest(self, path: Path) -> Manifest:
        """Return the known manifest with this ONNX file's hash, or a new one for a recogniser."""
        weights = path.read_bytes()
        digest = compute_sha256(weights)
        convention = infer_input_convention(weights)
        for manifest in self.read_manifests().values():
            # Replace a generated manifest whose convention is wrong: its thresholds are invalid.
            is_outdated = manifest.credit == _OWNER_CREDIT and manifest.input != convention
            if manifest.sha256 == digest and not is_outdated:
                return manifest
        return Manifest(
            format=1,
            name=path.stem,
            role="recogniser",
            file=path.name,
            sha256=digest,
            licence="The owner's",
            credit=_OWNER_CREDIT,
            input=convention,
        )

    def save_manifest(self, manifest: Manifest, loaded_as: str | None = None) -> Path:
        """Write `manifest`, and return its path.

        The path is `loaded_as` if that names a JSON file, beside it if it names an ONNX file, and
        otherwise in the model directory.
        """
        path = Path(loaded_as or "")
        if path.suffix.lower() == ".onnx":
            manifest = manifest.model_copy(update={"file": path.name})
            path = path.with_suffix(".json")
        elif path.suffix.lower() != ".json":
            path = create_private_directory(self.directory) / f"{manifest.name}.json"
        manifest.write_file(path)
        return path

    def get_weights_path(self, manifest: Manifest) -> Path:
        packaged_path = PACKAGE_MODEL_DIRECTORY / manifest.file
        return packaged_path if packaged_path.exists() else self.directory / manifest.file

    def get_active_manifest(self, role: Role) -> Manifest | None:
        """Return the manifest selected for `role`, or by default that of the packaged model."""
        manifests = self.read_manifests()
        if (name := self._read_selection().get(role)) is None:
            for manifest in manifests.values():
                if manifest.role == role and (PACKAGE_MODEL_DIRECTORY / manifest.file).exists():
                    return manifest
            return None
        if name not in manifests:
            raise ModelError(f"The {role} {name} has no manifest. Run `lensfr models install`.")
        return manifests[name]

    def activate_models(self, manifests: list[Manifest]) -> None:
        """Make each of `manifests` the active model for its role."""
        try:
            selection = self._read_selection()
        except ModelError:
            selection = {}
        selection |= {manifest.role: manifest.name for manifest in manifests}
        with write_atomically(self.selection_path) as file:
            file.write(
                json.dumps({"format": _SELECTION_FORMAT_VERSION, "models": selection}).encode()
            )

    def load_network(self, role: Role, name: str | None = None) -> "Network":
        """Load the model `name`, or the active model for `role` if `name` is None.

        `name` is a model name, or the path of a manifest or an ONNX file. onnxruntime is imported
        only when this runs.
        """
        from lensfr.device.inference.session import Network, check_model_signature

        source = Path(name or "")
        suffix = source.suffix.lower()
        if suffix == ".json":
            manifest: Manifest | None = Manifest.read_file(source)
        elif suffix == ".onnx":
            manifest = self.get_or_create_manifest(source)
        else:
            manifest = self.read_manifests().get(name) if name else self.get_active_manifest(role)
        if manifest is None or manifest.role != role:
            error_message = f"{name} is not a {role}" if name else f"There is no {role}"
            raise ModelError(
                f"{error_message}. See `lensfr models list`, and `lensfr models install`."
            )
        if suffix == ".json":
            path = source.with_name(manifest.file)
        elif suffix == ".onnx":
            path = source
            check_model_signature(manifest, path.read_bytes())
        else:
            path = self.get_weights_path(manifest)
        if not path.exists():
            raise ModelError(f"{path} is missing. Run `lensfr models install {manifest.name}`.")
        return Network(manifest, path)

    def _read_selection(self) -> dict[str, str]:
        """Return the name of the selected model for each role that has a selection."""
        if not self.selection_path.exists():
            return {}
        try:
            stored = json.loads(self.selection_path.read_bytes())
            if stored["format"] == _SELECTION_FORMAT_VERSION:
                return dict(stored["models"])
        except (ValueError, KeyError, TypeError):
            pass
        raise ModelError(
            f"{self.selection_path} is damaged or from a newer lensfr. Run `lensfr models install`."
        )
