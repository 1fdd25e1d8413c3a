"""The classifier, which tells what an aligned face wears."""

from torch import Tensor, nn

from lensfr.device.recognition.accessories import ACCESSORIES
from lensfr.train.networks.layers import Residual, make_conv_relu


class Classifier(nn.Module):
    """Predicts a logit for each of `ACCESSORIES`."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            make_conv_relu(3, 16, 4, stride=2),
            make_conv_relu(16, 32, stride=2),
            make_conv_relu(32, 48, stride=2),
            Residual(48),
            make_conv_relu(48, 64, stride=2),
        )
        self.head = nn.Conv2d(64, len(ACCESSORIES), 4)

    def forward(self, faces: Tensor) -> Tensor:
        logits: Tensor = self.head(self.body(faces)).float().flatten(1)
        return logits
