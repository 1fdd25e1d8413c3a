"""The UNet that restores an aligned face."""

from torch import Tensor, nn

from lensfr.train.networks.layers import Residual, UpsampleBlock, make_conv_relu


class UNet(nn.Module):
    """Inputs and outputs range from −1 to 1. Every convolution is at half resolution or less."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            [
                make_conv_relu(3, 32, 6, stride=2),
                nn.Sequential(make_conv_relu(32, 64, stride=2), make_conv_relu(64, 64)),
                nn.Sequential(make_conv_relu(64, 96, stride=2), Residual(96)),
                nn.Sequential(make_conv_relu(96, 160, stride=2), Residual(160)),
            ]
        )
        self.up = nn.ModuleList(
            [UpsampleBlock(160, 96), UpsampleBlock(96, 64), UpsampleBlock(64, 32)]
        )
        self.head = nn.Sequential(nn.Conv2d(32, 12, 3, padding=1), nn.PixelShuffle(2))
        # The fraction of each pixel to replace, so that clean pixels can pass through unchanged.
        self.gate = nn.Sequential(nn.Conv2d(32, 4, 3, padding=1), nn.PixelShuffle(2), nn.Sigmoid())
        nn.init.zeros_(self.gate.get_parameter("0.weight"))
        nn.init.constant_(self.gate.get_parameter("0.bias"), 2)

    def forward(self, images: Tensor) -> Tensor:
        features = images
        skips = []
        for down in self.down:
            features = down(features)
            skips.append(features)
        for up, skip in zip(self.up, skips[-2::-1], strict=True):
            features = up(features, skip)
        restored: Tensor = images - self.gate(features) * (images - self.head(features))
        return restored
