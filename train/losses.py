"""Loss functions. Images are batches of RGB from −1 to 1."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from lensfr.train.networks.layers import Standardise

_VGG_REPOSITORY = "timm/vgg16.tv_in1k"
_VGG_CHANNELS = ((64, 64), (128, 128), (256, 256, 256))  # the first three blocks
_IMAGENET_MEAN = 123.675, 116.28, 103.53
_IMAGENET_DEVIATION = 58.395, 57.12, 57.375


class PerceptualLoss(nn.Module):
    """The squared distance between VGG-16 features, normalised to unit length at each position."""

    def __init__(self) -> None:
        super().__init__()
        self.standardise = Standardise(_IMAGENET_MEAN, _IMAGENET_DEVIATION)
        self.features = nn.Sequential()
        in_channels = 3
        for block in _VGG_CHANNELS:
            for out_channels in block:
                self.features.append(nn.Conv2d(in_channels, out_channels, 3, padding=1))
                self.features.append(nn.ReLU(inplace=True))
                in_channels = out_channels
            self.features.append(nn.MaxPool2d(2))
        weights = load_file(hf_hub_download(_VGG_REPOSITORY, "model.safetensors"))
        keys = self.features.state_dict()
        self.features.load_state_dict({key: weights[f"features.{key}"] for key in keys})
        self.requires_grad_(False)

    def forward(self, restored: Tensor, target: Tensor) -> Tensor:
        pairs = zip(self._extract_features(restored), self._extract_features(target), strict=True)
        distances = [(actual - expected).square().sum(1).mean() for actual, expected in pairs]
        return torch.stack(distances).mean()

    def _extract_features(self, images: Tensor) -> list[Tensor]:
        """Return the normalised feature map before each pooling layer."""
        features = self.standardise(images)
        feature_maps = []
        for layer in self.features:
            if isinstance(layer, nn.MaxPool2d):
                feature_maps.append(functional.normalize(features.float(), eps=1e-3))
            features = layer(features)
        return feature_maps


def compute_cosine_loss(actual: Tensor, expected: Tensor) -> Tensor:
    return 1 - torch.mean(functional.cosine_similarity(actual.float(), expected.float()))


def compute_mse(actual: Tensor, expected: Tensor) -> Tensor:
    return functional.mse_loss(actual.float(), expected.float())
