"""The built-in recogniser: a plain residual network, faster in int8 than a depthwise one."""

from torch import Tensor, cat, nn

from lensfr.train.networks.layers import Residual, make_conv_relu

# The recogniser's crop of the aligned face, in pixels. Hair and background carry little identity,
# and would be two fifths of the computation.
_TOP, _LEFT, _RIGHT = 16, 16, 96
_CHANNELS = 96, 160  # at a stride of 8 and of 16
_EXTRA_BLOCK_COUNT = 5  # residual blocks added at each of the strides 8 and 16


def crop_inner_face(maps: Tensor, stride: int = 1) -> Tensor:
    """Return the recogniser's input region of faces, or of feature maps at `stride`."""
    return maps[:, :, _TOP // stride :, _LEFT // stride : _RIGHT // stride]


class Recogniser(nn.Module):
    def __init__(self, embedding_size: int, hint_channels: tuple[int, int]) -> None:
        """In training mode it also predicts the teacher's maps, which have `hint_channels`."""
        super().__init__()
        middle, late = _CHANNELS
        self.body = nn.Sequential(
            make_conv_relu(3, 32, 6, stride=4),
            Residual(32),
            make_conv_relu(32, middle, stride=2),
            Residual(middle),
            Residual(middle),
            make_conv_relu(middle, late, stride=2),
            Residual(late),
            Residual(late),
        )
        # The extra blocks start as the identity, so that training can continue from a model without
        # them.
        self.extra = nn.ModuleList(
            nn.Sequential(*(Residual(width, initial_gain=0) for _ in range(_EXTRA_BLOCK_COUNT)))
            for width in _CHANNELS
        )
        self.head = nn.Sequential(
            nn.Conv2d(late, embedding_size, (6, 5), bias=False), nn.BatchNorm2d(embedding_size)
        )
        self.hints = nn.ModuleList(map(nn.Conv2d, _CHANNELS, hint_channels, (1, 1)))
        for parameter in self.hints.parameters():
            nn.init.zeros_(parameter)

    def forward(self, faces: Tensor) -> Tensor | tuple[Tensor, ...]:
        inner = crop_inner_face(faces)
        # At inference, averaging with the mirror image cancels part of the error.
        views = inner if self.training else cat([inner, inner.flip(3)])
        middle = self.extra[0](self.body[:5](views))
        late = self.extra[1](self.body[5:](middle))
        embeddings: Tensor = self.head(late).flatten(1)
        if self.training:
            return embeddings, self.hints[0](middle), self.hints[1](late)
        return embeddings.view(2, len(faces), -1).mean(0)
