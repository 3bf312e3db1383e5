"""Where the mouth and eye models look. Training and the monitor cut their patches the same way."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..video import cv2
from .tracker import Fit


class Part(NamedTuple):
    """A model's points start with two corners, then the middles of the upper and the lower edge."""

    name: str
    patch_px: int
    box_px: int
    box_axes: float  # the box's side in lengths of `Fit.axis`

    @property
    def box(self) -> np.ndarray:
        return np.array([(self.patch_px - 1 + sign * self.box_px) / 2 for sign in (-1, -1, 1, 1)])

    def pixel(self, fit: Fit) -> complex:
        return fit.axis * self.box_axes / self.box_px

    def cut(self, fit: Fit, centre: complex) -> np.ndarray:
        return fit.view.patch(centre, self.pixel(fit), self.patch_px, self.patch_px)


MOUTH = Part("mouth", patch_px=89, box_px=80, box_axes=3.6)
EYE = Part("eye", patch_px=57, box_px=48, box_axes=2.0)
HIDDEN_PX = 10  # how far the eye model lowers its fifth point when the eye cannot be seen


def mouth_centre(fit: Fit) -> complex:
    return fit.nose + 0.9j * fit.axis


def standardise(patch: np.ndarray) -> np.ndarray:
    """The patch with its middle at mean 128 and deviation 40."""
    quarter = len(patch) // 4
    mean, deviation = (value.item() for value in cv2.meanStdDev(patch[quarter:-quarter, quarter:-quarter]))
    gain = 40 / max(deviation, 4)
    return cv2.addWeighted(patch, gain, patch, 0, 128 - gain * mean)


# Window, block, stride, cell and bins; OpenCV's defaults up to the last, which keeps the gradients' signs.
_EDGES = cv2.HOGDescriptor((40, 40), (16, 16), (8, 8), (8, 8), 12, 1, -1, 0, 0.2, False, 64, True)


def edge_features(patch: np.ndarray) -> np.ndarray:
    """Histograms of the gradients' directions in a mouth patch."""
    return np.ravel(_EDGES.compute(cv2.resize(patch[8:88, 4:84], (40, 40))))
