"""The aligner, which finds the landmarks of a roughly aligned face."""

from torch import Tensor, nn

from lensfr.train.networks.layers import Residual, make_conv_relu


class Aligner(nn.Module):
    """Predicts whether a crop is a face, and each landmark's offset from the template."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            make_conv_relu(3, 32, 6, stride=4),
            make_conv_relu(32, 32),
            make_conv_relu(32, 64, stride=2),
            Residual(64),
            make_conv_relu(64, 96, stride=2),
            Residual(96),
            make_conv_relu(96, 128, stride=2),
            nn.Sequential(nn.Conv2d(128, 192, 3, bias=False), nn.BatchNorm2d(192), nn.ReLU()),
        )
        self.heads = nn.ModuleList(nn.Conv2d(192, count, 1) for count in (1, 10))

    def forward(self, faces: Tensor) -> tuple[Tensor, Tensor]:
        features = self.body(faces[:, :, 16:, 8:104])
        is_face, offsets = (head(features).float().flatten(1) for head in self.heads)
        return is_face.sigmoid(), 4 * offsets  # the factor keeps the head's output near 1
