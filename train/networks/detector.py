"""The built-in face detector. It has YuNet's outputs, at one stride."""

from torch import Tensor, nn

from lensfr.train.networks.layers import Residual, UpsampleBlock, make_conv_relu

STRIDE = 8
OUTPUT_NAMES = tuple(f"{name}_{STRIDE}" for name in ("cls", "obj", "bbox", "kps"))


class FaceDetector(nn.Module):
    """Predicts, for each cell, a face score, a localisation score, a box and five landmarks."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            make_conv_relu(3, 16, 6, 4), make_conv_relu(16, 32, stride=2), Residual(32)
        )
        self.middle = nn.Sequential(make_conv_relu(32, 64, stride=2), Residual(64))
        self.coarse = nn.Sequential(make_conv_relu(64, 96, stride=2), Residual(96))
        self.to_middle, self.to_fine = UpsampleBlock(96, 64), UpsampleBlock(64, 32)
        # Separate heads give each output its own int8 range.
        self.heads = nn.ModuleList(nn.Conv2d(32, count, 3, padding=1) for count in (1, 1, 4, 10))
        nn.init.constant_(self.heads.get_parameter("0.bias"), -4)  # a low prior for faces

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        fine = self.fine(images)
        middle = self.middle(fine)
        features = self.to_fine(self.to_middle(self.coarse(middle), middle), fine)
        face_logits, localisation_logits, boxes, landmarks = (
            head(features).float().permute(0, 2, 3, 1).flatten(1, 2) for head in self.heads
        )
        return face_logits.sigmoid(), localisation_logits.sigmoid(), boxes, landmarks
