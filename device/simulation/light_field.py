"""The 5×5 views that a light-field camera would take of a head."""

import cv2
import numpy as np

from lensfr.arrays import Array, Image
from lensfr.device.recognition.set_distances import LIGHT_FIELD_GRID_SIZE
from lensfr.device.simulation.optics.scene import compute_life_size_pitch
from lensfr.device.simulation.presentations import Head

# The angle between neighbouring sub-aperture views, as a tangent.
_VIEW_STEP_TANGENT = np.tan(np.radians(1.5))


def render_sub_aperture_view(photo: Image, landmarks: Array, index: int) -> Image:
    """Return view `index`, counted row by row from the top left. The central view is `photo`."""
    disparity = (
        Head(landmarks).compute_height_map(photo)
        / compute_life_size_pitch(landmarks)
        * _VIEW_STEP_TANGENT
    )
    down, across = (
        position - LIGHT_FIELD_GRID_SIZE // 2 for position in divmod(index, LIGHT_FIELD_GRID_SIZE)
    )
    rows, columns = np.indices(photo.shape[:2], np.float32)
    x, y = (
        np.asarray(axis + step * disparity, np.float32)
        for axis, step in ((columns, across), (rows, down))
    )
    view: Array = cv2.remap(photo, x, y, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)
    return view
