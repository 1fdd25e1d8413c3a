"""A frozen pretrained recogniser that also returns its intermediate feature maps."""

import torch
from torch import Tensor, nn

from lensfr.device.faces.alignment import FACE_SIZE
from lensfr.device.inference.session import Network
from lensfr.train.networks.from_onnx import OnnxModule
from lensfr.train.networks.layers import Standardise
from lensfr.train.precision import enable_autocast

MAX_STATISTICS_FACES = 2048
_STATISTICS_CHUNK_SIZE = 256
_WHITENING_EXPONENT = 0.3  # 0.5 would whiten the embedding fully
_CPU_CHUNK_SIZE = 8  # faces whose activations fit in the cache; a whole batch is slower


class Teacher(nn.Module):
    def __init__(self, recogniser: Network) -> None:
        super().__init__()
        input_format = recogniser.manifest.input
        self.standardise = Standardise(input_format.mean, input_format.deviation)
        self.network = OnnxModule(recogniser.path)

    def forward(self, faces: Tensor) -> list[Tensor]:
        """Return the unit embeddings, then the last residual map at each size, coarsest last."""
        images = self.standardise(faces).contiguous(memory_format=torch.channels_last)
        chunks = images.split(_CPU_CHUNK_SIZE if faces.is_cpu else len(faces))
        with enable_autocast(faces.device):
            outputs = [self.network(chunk) for chunk in chunks]
            return [torch.cat(parts) for parts in zip(*outputs, strict=True)]


class TeacherTargets(nn.Module):
    """A teacher's centred, partly whitened embedding, and its standardised 14 and 7 pixel maps.

    The mean embedding and its few dominant directions, such as sex and age, raise impostor scores.
    """

    def __init__(self, recogniser: Network) -> None:
        super().__init__()
        self.teacher = Teacher(recogniser)
        embedding, map14, map7 = self._run_teacher(torch.zeros(1, 3, FACE_SIZE, FACE_SIZE))
        self.embedding_size = embedding.shape[1]
        self.map_channels = map14.shape[1], map7.shape[1]
        self.is_fitted = False

    @torch.no_grad()
    def fit_statistics(self, faces: Tensor) -> None:
        """Fit the means, scales and whitening to `faces`, which must be on the training device."""
        outputs = [self._run_teacher(chunk) for chunk in torch.split(faces, _STATISTICS_CHUNK_SIZE)]
        embedding, map14, map7 = (torch.cat(parts).float() for parts in zip(*outputs, strict=True))
        self._means = embedding.mean(0), map14.mean(0), map7.mean(0)
        self._map_scales = [
            1 / (maps.std(0).mean((1, 2), keepdim=True) + 1e-3) for maps in (map14, map7)
        ]
        variances, directions = torch.linalg.eigh(embedding.double().T.cov())
        gains = (variances / variances.mean()).clamp(min=0.4) ** -_WHITENING_EXPONENT
        self._whitening = (directions * gains @ directions.T).float()
        self.is_fitted = True

    def forward(self, faces: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        outputs = zip(self._run_teacher(faces), self._means, strict=True)
        embedding, map14, map7 = (output - mean for output, mean in outputs)
        with torch.autocast(faces.device.type, enabled=False):
            embedding = embedding @ self._whitening
        return embedding, map14 * self._map_scales[0], map7 * self._map_scales[1]

    def _run_teacher(self, faces: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        embedding, *_, map14, map7 = self.teacher(faces)
        return embedding, map14, map7
