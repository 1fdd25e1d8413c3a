"""Runs an ONNX model on images, with onnxruntime."""

from pathlib import Path

import numpy as np
import onnxruntime

from lensfr.arrays import Floats, Image
from lensfr.device.inference.manifest import Manifest, compute_sha256
from lensfr.errors import ModelError

# A recogniser's output may have any name.
_REQUIRED_OUTPUT_NAMES = {
    "detector": "cls_8",
    "aligner": "offsets",
    "classifier": "accessories",
    "restorer": "face",
}
_INPUT_SIZES = {"detector": 128, "classifier": 56}  # 112 for the other roles


class Network:
    """A loaded ONNX model whose weights match the hash in its manifest."""

    def __init__(self, manifest: Manifest, path: Path) -> None:
        weights = path.read_bytes()
        if compute_sha256(weights) != manifest.sha256:
            raise ModelError(
                f"{path} does not match the hash in its manifest. "
                f"Replace it with `lensfr models install {manifest.name}`."
            )
        self.manifest = manifest
        self.path = path
        self._session = _create_session(manifest, weights)
        self._mean = np.array(manifest.input.mean, np.float32)[:, None, None]
        self._scale = 1 / np.array(manifest.input.deviation, np.float32)[:, None, None]

    def __call__(self, image: Image) -> dict[str, Floats]:
        """Return the model's outputs for `image` by name, without the batch axis."""
        planes = image.transpose(2, 0, 1)
        if self.manifest.input.order == "BGR":
            planes = planes[::-1]
        tensor = planes.astype(np.float32, order="C")
        tensor -= self._mean
        tensor *= self._scale
        return _run_session(self._session, tensor[None])


def check_model_signature(manifest: Manifest, weights: bytes) -> None:
    """Raise `ModelError` unless the model has the input and outputs that its role requires.

    It runs the model once, so that a wrong file fails at installation instead of during a visit.
    """
    size = _INPUT_SIZES.get(manifest.role, 112)
    try:
        outputs = _run_session(
            _create_session(manifest, weights), np.zeros((1, 3, size, size), np.float32)
        )
    except MemoryError:
        raise
    except Exception as error:
        # onnxruntime's exceptions have no narrower common base class.
        raise ModelError(
            f"{manifest.file} is not an ONNX model that takes 1×3×{size}×{size} floats. "
            "Give an ArcFace recogniser, or the manifest that lensfr-train wrote."
        ) from error
    if manifest.role == "recogniser":
        has_expected_output = np.squeeze(next(iter(outputs.values()))).ndim == 1
    else:
        has_expected_output = _REQUIRED_OUTPUT_NAMES[manifest.role] in outputs
    if not has_expected_output:
        raise ModelError(
            f"{manifest.file} does not have a {manifest.role}'s outputs. Give another."
        )


def _create_session(manifest: Manifest, weights: bytes) -> onnxruntime.InferenceSession:
    if b"PRelu" in weights:
        from lensfr.device.inference.prelu import rewrite_prelu_nodes  # onnx is slow to import

        weights = rewrite_prelu_nodes(weights)
    options = onnxruntime.SessionOptions()
    # These networks are too small to benefit from threads, and idle threads busy-wait.
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # With an arena, each session would retain its peak memory allocation.
    options.enable_cpu_mem_arena = False
    if manifest.unpack_weights:
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    return onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])


def _run_session(session: onnxruntime.InferenceSession, batch: Floats) -> dict[str, Floats]:
    # `session.run` requires every declared input, and SFace declares some that it never uses.
    binding = session.io_binding()
    names = [output.name for output in session.get_outputs()]
    binding.bind_cpu_input(session.get_inputs()[0].name, batch)
    for name in names:
        binding.bind_output(name)
    session.run_with_iobinding(binding)
    results = binding.copy_outputs_to_cpu()
    return {name: result[0] for name, result in zip(names, results, strict=True)}
