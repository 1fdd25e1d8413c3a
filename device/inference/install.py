"""Installs models in the data directory, by download or from local files."""

from pathlib import Path

from lensfr.device.inference.manifest import Manifest, compute_sha256
from lensfr.device.inference.registry import PACKAGE_MODEL_DIRECTORY, ModelRegistry
from lensfr.device.storage.files import create_private_directory, inherit_owner, write_atomically
from lensfr.errors import ModelError

# Download URLs to try if the manifest's fails. GitHub's copy has a bandwidth quota.
FALLBACK_URLS = {
    "sface": "https://github.com/opencv/opencv_zoo/raw/main/models/face_recognition_sface/"
    "face_recognition_sface_2021dec_int8bq.onnx"
}
_RECOGNISERS_BY_ACCURACY = ("sface", "mobilefacenet")
_RECOMMENDED_DETECTOR = "small-detector"  # more accurate than YuNet on lensless images


def get_upgrade_hint(recogniser: str) -> str | None:
    """Return a hint to install a better recogniser if `recogniser` is the built-in one."""
    if recogniser != "small-recogniser":
        return None
    return "The built-in recogniser refuses many members. For a better one: lensfr models install"


def install_recommended_models(registry: ModelRegistry, source: Path | None) -> list[Manifest]:
    """Install the recommended detector and recogniser, and return their manifests.

    Other known models in the directory `source` are installed too, for evaluation and as teachers
    in training.
    """
    manifests = registry.read_manifests()
    available_names = [
        name
        for name, manifest in manifests.items()
        if source and manifest.url and (source / manifest.file).is_file()
    ]
    for name in available_names:
        install_model(registry, name, source)
    best_recogniser = next(
        (name for name in _RECOGNISERS_BY_ACCURACY if name in available_names),
        _RECOGNISERS_BY_ACCURACY[0],
    )
    return [
        install_model(registry, name, source) for name in (_RECOMMENDED_DETECTOR, best_recogniser)
    ]


def install_model(registry: ModelRegistry, name_or_path: str, source: Path | None) -> Manifest:
    """Install a model by name, or from the path of a manifest or an ArcFace ONNX file.

    A named model is copied from the directory `source`, or downloaded if that is None.
    """
    create_private_directory(registry.directory)
    path = Path(name_or_path)
    if path.suffix.lower() == ".json":
        manifest = Manifest.read_file(path)
        weights = _read_verified_weights(path.with_name(manifest.file), manifest)
        return _install_custom_model(registry, manifest, weights)
    if path.suffix.lower() == ".onnx":
        manifest = registry.get_or_create_manifest(path)
        return _install_custom_model(registry, manifest, path.read_bytes())
    manifests = registry.read_manifests()
    canonical_names = {name.lower(): name for name in manifests}
    if name_or_path.lower() not in canonical_names:
        raise ModelError(
            f"There is no model called {name_or_path}. Choose from {', '.join(manifests)}."
        )
    manifest = manifests[canonical_names[name_or_path.lower()]]
    target = registry.get_weights_path(manifest)
    if not (target.exists() and compute_sha256(target.read_bytes()) == manifest.sha256):
        if source:
            weights = _read_verified_weights(source / manifest.file, manifest)
            _write_weights(registry, manifest, weights)
        else:
            _download_weights(registry, manifest)
    return manifest


def _download_weights(registry: ModelRegistry, manifest: Manifest) -> None:
    import pooch  # imported late, because it loads the HTTP libraries

    if manifest.url is None:
        raise ModelError(
            f"{registry.get_weights_path(manifest)} is damaged. Install it again from its source."
        )
    pooch.get_logger().setLevel("WARNING")
    failures = []
    for url in filter(None, (manifest.url, FALLBACK_URLS.get(manifest.name))):
        try:
            pooch.retrieve(
                url, manifest.sha256, manifest.file, registry.directory, progressbar=True
            )
        except ValueError:
            failures.append(f"The download from {url} does not match its pinned hash.")
        except OSError as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            cause = f"HTTP {status}" if status else error.strerror or type(error).__name__
            failures.append(f"Could not download {url} ({cause}).")
        else:
            inherit_owner(registry.directory / manifest.file)
            return
    hint = "Check the network, or fetch the file on another machine and use --from DIR."
    raise ModelError(" ".join([*failures, hint]))


def validate_custom_name(manifest: Manifest) -> None:
    """Raise `ModelError` if a packaged model has the name or the file name of `manifest`."""
    for other in _read_packaged_manifests():
        if manifest.name == other.name or manifest.file == other.file:
            raise ModelError(
                f"A model that comes with lensfr is called {manifest.name}. Rename yours, or for "
                f"that model run `lensfr models install {other.name}`."
            )


def _read_packaged_manifests() -> list[Manifest]:
    return [Manifest.read_file(path) for path in PACKAGE_MODEL_DIRECTORY.glob("*.json")]


def _install_custom_model(registry: ModelRegistry, manifest: Manifest, weights: bytes) -> Manifest:
    from lensfr.device.inference.session import check_model_signature

    if manifest in _read_packaged_manifests():
        _write_weights(registry, manifest, weights)
        return manifest
    validate_custom_name(manifest)
    check_model_signature(manifest, weights)
    _write_weights(registry, manifest, weights)
    registry.save_manifest(manifest)
    return manifest


def _read_verified_weights(path: Path, manifest: Manifest) -> bytes:
    if not path.is_file():
        hint = f" Get it from {manifest.url}" if manifest.url else ""
        raise ModelError(f"There is no {path.name} in {path.parent}.{hint}")
    weights = path.read_bytes()
    if compute_sha256(weights) != manifest.sha256:
        raise ModelError(f"{path} does not match its pinned hash. Get the file again.")
    return weights


def _write_weights(registry: ModelRegistry, manifest: Manifest, weights: bytes) -> None:
    with write_atomically(registry.directory / manifest.file) as file:
        file.write(weights)
