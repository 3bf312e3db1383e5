"""How far the eyes and the mouth are open, from two small tree models that look at them closely.

The 68-point model gives a shut eye half the height of an open one, and does not follow a yawn from the side.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np

from .parts import EYE, HIDDEN_PX, MOUTH, mouth_centre, standardise
from .tracker import Fit, Predict

WEIGHTS = Path(__file__).with_name("weights")

ONE_EYE_DEG = 25.0  # turned further, the far eye slips behind the nose
PROFILE_DEG = 55.0  # and further than this, neither eyes nor mouth can be judged
PLAINLY_SHUT = 0.15

_INNER_LIPS = np.array([60, 64, 62, 66])
_EYE_BOX, _MOUTH_BOX = EYE.box, MOUTH.box
_EYE_PX_PER_AXIS = EYE.box_px / EYE.box_axes


def eye_gap(predict: Predict, fit: Fit, yaw: float) -> tuple[float, float]:
    """The gap between the lids in lengths of `fit.axis`, and how hidden the eyes are, from about 0 to 1."""
    if abs(yaw) < ONE_EYE_DEG:
        patches = [standardise(EYE.cut(fit, centre)) for centre in fit.eyes]
    else:
        near = standardise(EYE.cut(fit, fit.eyes[yaw < 0]))
        patches = [near, near[:, ::-1]]
    gaps, hidden = [], []
    for patch in patches:
        left, right, upper, lower, flag = predict(patch, _EYE_BOX)[:, 1].tolist()
        gaps.append((lower - upper) / _EYE_PX_PER_AXIS)
        hidden.append((flag - (left + right) / 2) / HIDDEN_PX)
    # The plainer eye counts for more.
    first, second = (max(1 - each, 0.05) ** 2 for each in hidden)
    return (first * gaps[0] + second * gaps[1]) / (first + second), sum(hidden) / 2


def mouth_opening(predict: Predict, fit: Fit, yaw: float) -> float:
    """The gap between the lips over the mouth's width, which a smile or a laugh keeps low."""
    patch = standardise(MOUTH.cut(fit, mouth_centre(fit)))
    ours = _gap_over_width(predict(patch, _MOUTH_BOX)[:4])
    if ours > PLAINLY_SHUT:  # worth a second opinion
        ours = (ours + _gap_over_width(predict(patch[:, ::-1], _MOUTH_BOX)[:4])) / 2
    stock = _gap_over_width(fit.points[_INNER_LIPS])
    # The two models fail on different faces, and the 68-point one mostly on turned ones.
    share = 0.5 + 0.25 * min(abs(yaw) / 35, 1)
    return share * ours + (1 - share) * stock


def _gap_over_width(points: np.ndarray) -> float:
    left, right, upper, lower = points.view(np.complex64).ravel().tolist()
    return min(abs(lower - upper) / (abs(right - left) + 1e-6), 2.0)
