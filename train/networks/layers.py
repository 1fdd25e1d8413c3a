"""Building blocks that the networks share."""

import torch
from torch import Tensor, nn


def make_conv(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1
) -> nn.Sequential:
    """Return a convolution with batch normalisation, which export folds into it."""
    padding = (kernel_size - stride + 1) // 2
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, bias=False),
        nn.BatchNorm2d(out_channels),
    )


def make_conv_relu(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1
) -> nn.Sequential:
    layers = make_conv(in_channels, out_channels, kernel_size, stride)
    return nn.Sequential(*layers, nn.ReLU(inplace=True))


class Residual(nn.Module):
    def __init__(self, channels: int, initial_gain: float = 0.3) -> None:
        """A small `initial_gain` starts the block near the identity, which speeds up training."""
        super().__init__()
        last = make_conv(channels, channels)
        nn.init.constant_(last.get_parameter("1.weight"), initial_gain)
        self.body = nn.Sequential(make_conv_relu(channels, channels), last)

    def forward(self, features: Tensor) -> Tensor:
        output: Tensor = (features + self.body(features)).relu_()
        return output


class Standardise(nn.Module):
    """Maps images from −1 to 1 onto a network's input, given its statistics on the scale 0–255."""

    def __init__(self, mean: tuple[float, ...], deviation: tuple[float, ...]) -> None:
        super().__init__()
        channel_mean = torch.tensor(mean)[:, None, None]
        channel_deviation = torch.tensor(deviation)[:, None, None]
        self.gain = nn.Buffer(127.5 / channel_deviation)
        self.offset = nn.Buffer((127.5 - channel_mean) / channel_deviation)

    def forward(self, images: Tensor) -> Tensor:
        return images * self.gain + self.offset


class UpsampleBlock(nn.Module):
    """Doubles the resolution of coarse features, and merges them with fine ones."""

    def __init__(self, coarse_channels: int, fine_channels: int) -> None:
        super().__init__()
        # onnxruntime would run a transposed convolution or a linear resize in float.
        self.widen = nn.Sequential(
            make_conv(coarse_channels, fine_channels, 1), nn.Upsample(scale_factor=2)
        )
        self.merge = make_conv_relu(fine_channels, fine_channels)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        merged: Tensor = self.merge(self.widen(coarse) + fine)
        return merged
