"""Random geometric and colour transforms, which vary an example each time it is sampled.

They work on whole batches, on the default device. Images are batch × RGB × rows × columns, from
−1 to 1. Points are complex numbers, x + iy, in pixels.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from lensfr.device.imaging.tone import GAMMA, compute_skin_gains, get_metering_region


def normalise_images(images: Tensor) -> Tensor:
    """Convert uint8 images, batch × rows × columns × channels, to the networks' input format."""
    return images.permute(0, 3, 1, 2).to(torch.float32).div_(127.5).sub_(1)


def sample_bernoulli(count: int, probability: float) -> Tensor:
    """Return `count` booleans, each true with `probability`."""
    return torch.rand(count) < probability


def expand_per_image(values: Tensor) -> Tensor:
    """Reshape one value for each image so that it broadcasts over a batch."""
    return values[:, None, None, None]


def sample_smooth_noise(count: int, channels: int, grid_size: int, size: int) -> Tensor:
    """Return Gaussian noise on a square grid of `grid_size`, interpolated to `size` pixels."""
    coarse = torch.randn(count, channels, grid_size, grid_size)
    return functional.interpolate(coarse, size, mode="bilinear", align_corners=True)


@dataclass(frozen=True)
class Crops:
    """A rotated, scaled and possibly mirrored square in each image of a batch."""

    size: int  # pixels a side of the output
    centre: Tensor  # in the source image
    pixel_step: Tensor  # the source displacement for one output pixel to the right, unmirrored
    is_mirrored: Tensor

    def compute_grid(self, source_size: int) -> Tensor:
        """Return each output pixel's position, from −1 to 1, in a square source image."""
        offsets = torch.arange(self.size) - (self.size - 1) / 2
        half_width = (source_size - 1) / 2
        signed_step = torch.where(self.is_mirrored, -self.pixel_step, self.pixel_step)
        column_step = signed_step[:, None, None] / half_width
        row_step = 1j * self.pixel_step[:, None, None] / half_width
        centre = self.centre[:, None, None] / half_width - (1 + 1j)
        return torch.view_as_real(centre + column_step * offsets + row_step * offsets[:, None])

    def warp_images(
        self, images: Tensor, displacement: Tensor | None = None, mode: str = "bilinear"
    ) -> Tensor:
        """Return the crops of square `images`.

        `displacement` is added to each output pixel's source position: batch × xy × rows × columns.
        """
        grid = self.compute_grid(images.shape[3])
        if displacement is not None:
            half_width = (images.shape[3] - 1) / 2
            grid = grid + displacement.permute(0, 2, 3, 1) / half_width
        return resample_images(images, grid, mode)

    def transform_points(self, points: Tensor) -> Tensor:
        """Map each image's row of `points` from source to crop coordinates."""
        offsets = (points - self.centre[:, None]) / self.pixel_step[:, None]
        offsets = torch.where(self.is_mirrored[:, None], -offsets.conj(), offsets)
        return offsets + (self.size - 1) / 2 * (1 + 1j)


def resample_images(images: Tensor, grid: Tensor, mode: str = "bilinear") -> Tensor:
    """Return `images` interpolated at `grid`, from `Crops.compute_grid`."""
    return functional.grid_sample(images, grid, mode, "border", align_corners=True)


def jitter_crops(
    size: int, centre: complex, deviations: Tensor, mirror_probability: float
) -> Crops:
    """Return a random crop about `centre` for each row of `deviations`.

    A row holds the standard deviations of the shift (pixels), log scale and rotation (degrees).
    """
    count = len(deviations)
    shift_deviation, scale_deviation, angle_deviation = deviations.T
    x, y, scale, angle = torch.randn(4, count)
    log_step = torch.complex(scale * scale_deviation, torch.deg2rad(angle * angle_deviation))
    centres = centre + torch.complex(x, y) * shift_deviation
    return Crops(size, centres, log_step.exp(), sample_bernoulli(count, mirror_probability))


def normalise_skin_exposure(faces: Tensor) -> Tensor:
    """Apply the exposure and white balance that the device gives an aligned face."""
    levels = (faces + 1) / 2
    cheek_levels = levels[..., *get_metering_region(faces.shape[3])].clamp(min=0)
    linear_means = (cheek_levels**GAMMA).mean((2, 3))
    gains = torch.as_tensor(compute_skin_gains(linear_means.cpu().numpy())) ** (1 / GAMMA)
    return (levels * gains[..., None, None]).clamp_(max=1) * 2 - 1


def jitter_colour(images: Tensor, log_exposure_deviation: float) -> Tensor:
    """Vary exposure, white balance, saturation and black level. 3% of the images become grey."""
    count = len(images)
    saturation = ((0.6 + 0.65 * torch.rand(count)) * sample_bernoulli(count, 0.97))[:, None, None]
    log_exposure = log_exposure_deviation * torch.randn(count, 1, 1)
    gains = torch.exp(log_exposure + 0.04 * torch.randn(count, 3, 1))
    matrices = gains * (saturation * torch.eye(3) + (1 - saturation) / 3)
    offsets = matrices.sum(2, keepdim=True) - 1 + 0.05 * torch.randn(count, 1, 1)
    pixels = images.permute(0, 2, 3, 1)  # the memory order of channels-last images
    mixed = torch.baddbmm(offsets.mT, pixels.flatten(1, 2), matrices.mT).clamp_(-1, 1)
    return mixed.view(pixels.shape).permute(0, 3, 1, 2)


def degrade_images(images: Tensor, probability: float) -> Tensor:
    """Blur each image with `probability`, and add noise to each with `probability`."""
    count = len(images)
    blurred = functional.avg_pool2d(images, 3, stride=1, padding=1, count_include_pad=False)
    blur_weights = torch.rand(count) * sample_bernoulli(count, probability)
    images = torch.lerp(images, blurred, expand_per_image(blur_weights))
    noise_deviations = 0.06 * torch.rand(count) * sample_bernoulli(count, probability)
    return images + torch.randn_like(images) * expand_per_image(noise_deviations)
