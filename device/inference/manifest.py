"""Model manifests: each ONNX file's hash, input convention, licence and score statistics."""

import hashlib
import math
from base64 import b64decode, b64encode
from codecs import BOM_UTF8
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    PositiveFloat,
    ValidationError,
    model_validator,
)

from lensfr.arrays import Floats
from lensfr.device.storage.files import write_atomically
from lensfr.errors import ModelError

Role = Literal["detector", "aligner", "classifier", "restorer", "recogniser"]
_FileName = Annotated[str, Field(pattern=r"^[^./\\\x00-\x1f][^/\\\x00-\x1f]*$")]  # never a path
_Fraction = Annotated[float, Field(gt=0, le=1)]


class _FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class InputConvention(_FrozenModel):
    """The network's input is (value − mean) ÷ deviation, for values from 0 to 255 in `order`."""

    order: Literal["RGB", "BGR"]
    mean: tuple[FiniteFloat, FiniteFloat, FiniteFloat]
    deviation: tuple[PositiveFloat, PositiveFloat, PositiveFloat]


# RGB scaled to [−1, 1]: InsightFace's convention, which the built-in networks also use.
INSIGHTFACE_INPUT = InputConvention(order="RGB", mean=(127.5,) * 3, deviation=(127.5,) * 3)


def compute_sha256(weights: bytes) -> str:
    return hashlib.sha256(weights).hexdigest()


class ImpostorStatistics(_FrozenModel):
    """A recogniser's impostor score distribution, from which its thresholds are computed."""

    # Base64 of a float16 matrix: the square whitening transform, then one row of biases.
    whitening: str
    # For each demographic group and condition, the mean and standard deviation of the normal
    # distribution fitted to the upper tail of atanh(score − offset).
    tails: dict[str, tuple[FiniteFloat, Annotated[FiniteFloat, Field(gt=0)]]] = Field(min_length=1)
    # Base64 of the float16 weights and bias that predict a template's threshold offset.
    offsets: str | None = None

    @classmethod
    def from_arrays(
        cls, matrix: Floats, tails: dict[str, tuple[float, float]], offsets: Floats
    ) -> Self:
        return cls(whitening=_encode_float16(matrix), tails=tails, offsets=_encode_float16(offsets))

    def decode_whitening_matrix(self) -> Floats:
        values = _decode_float16(self.whitening)
        return values.reshape(-1, math.isqrt(len(values)))

    def decode_offset_weights(self) -> Floats:
        if self.offsets:
            return _decode_float16(self.offsets)
        return np.zeros(len(self.decode_whitening_matrix()), np.float32)

    @model_validator(mode="after")
    def _validate_arrays(self) -> Self:
        matrix = self.decode_whitening_matrix()
        weights = self.decode_offset_weights()
        if len(matrix) != matrix.shape[1] + 1 or not np.isfinite(matrix).all():
            raise ValueError("the whitening matrix is damaged")
        if len(weights) != len(matrix) or not np.isfinite(weights).all():
            raise ValueError("the offsets are damaged")
        return self


def _encode_float16(values: Floats) -> str:
    return b64encode(values.astype("<f2").tobytes()).decode()


def _decode_float16(text: str) -> Floats:
    return np.frombuffer(b64decode(text), "<f2").astype(np.float32)


class Manifest(_FrozenModel):
    """The JSON file that describes one ONNX model. The field names are its keys."""

    format: Literal[1, 2]
    name: _FileName
    role: Role
    file: _FileName
    sha256: str
    # The publisher's download address, or None for a model that ships in the package.
    url: str | None = None
    licence: str
    credit: str
    input: InputConvention
    # Whether the weights are stored as int8, and are dequantised once on loading.
    unpack_weights: bool = False
    # Whether a recogniser's thresholds assume the mean embedding of a face and its mirror image.
    mirror: bool = False
    # The FMR safety factor: the target false match rate is divided by it.
    caution: Annotated[FiniteFloat, Field(ge=1)] = 1
    accuracy: str | None = None  # one line for `lensfr models list`
    # A detector's minimum confidence.
    thresholds: dict[Literal["face"], _Fraction] = {}
    strangers: ImpostorStatistics | None = None
    # How much a recogniser's threshold rises for two faces that both wear each accessory.
    accessory_offsets: dict[str, Annotated[FiniteFloat, Field(ge=0)]] = {}
    provenance: dict[str, Any] = {}  # how the weights and thresholds were obtained

    @model_validator(mode="after")
    def _validate_thresholds(self) -> Self:
        if self.role == "detector" and "face" not in self.thresholds:
            raise ValueError("a detector needs thresholds.face")
        return self

    @classmethod
    def read_file(cls, path: Path) -> "Manifest":
        try:
            return cls.model_validate_json(path.read_bytes().removeprefix(BOM_UTF8))
        except ValidationError as error:
            first_error = error.errors()[0]
            location = ".".join(map(str, first_error["loc"])) or "the file"
            raise ModelError(
                f"{path} is not a model manifest that this version reads ({location}: "
                f"{first_error['msg']}). Install the model again, or upgrade lensfr."
            ) from error

    def write_file(self, path: Path) -> None:
        with write_atomically(path) as file:
            file.write(self.model_dump_json(indent=2, exclude_defaults=True).encode() + b"\n")
