"""Follows the driver's face from frame to frame, and notices when it is gone.

The landmark model has no confidence output and will fit a face to anything. So the detector confirms the
face five times a second, and on every frame between, the aligned face must resemble the last confirmed one.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..video import cv2
from .detectors import Detector
from .seat import Seat
from .view import Face, View

Predict = Callable[[np.ndarray, np.ndarray], np.ndarray]

CONFIRM_S = 0.19  # just under 0.2, so that rounded timestamps do not cost another frame
NEARBY_S = 0.4  # how long after a loss the face's last place is searched on every frame
THOROUGH_S = 1.0
SURVEY_S = 2.0  # between looks at who else is in view
SAME_FACE = 0.8  # correlation with the confirmed face, under which the detector is asked at once
STILL_THERE = 0.6  # and under which a face that the detector misses is lost

PATCH_PX, BOX_PX = 132, 100
_BOX = np.array([(PATCH_PX - 1 + sign * BOX_PX) / 2 for sign in (-1, -1, 1, 1)])
_PATCH_CENTRE = np.complex64((PATCH_PX - 1) / 2 * (1 + 1j))
_RIGID = slice(27, 48)  # the nose and the eyes


class Fit(NamedTuple):
    """A face's landmarks. Places are x + iy in pixels of the frame."""

    view: View
    points: np.ndarray  # (68,) complex64
    centre: complex  # of the nose and eye points
    axis: complex  # along the line of the eyes; its length is those points' RMS distance from `centre`
    eyes: tuple[complex, complex]
    nose: complex  # its base


def _means() -> np.ndarray:
    groups = (range(27, 48), (36, 39, 40, 41), (42, 45, 46, 47), range(31, 36))  # upper lids would move
    weights = np.zeros((len(groups), 68), np.complex64)
    for row, group in zip(weights, groups, strict=True):
        row[list(group)] = 1 / len(group)
    return weights


_MEANS = _means()


def fit_landmarks(predict: Predict, view: View, face: Face, upright: complex = 1) -> Fit:
    """Run the 68-point model on the face, turned so that the unit vector `upright` is level."""
    middle, pixel = complex(face.x, face.y), upright * face.side / BOX_PX
    found = predict(view.patch(middle, pixel, PATCH_PX, PATCH_PX), _BOX)
    points = (found.view(np.complex64).ravel() - _PATCH_CENTRE) * np.complex64(pixel) + np.complex64(middle)
    centre, left, right, nose = _MEANS.dot(points).tolist()
    spread = points[_RIGID] - centre
    line = right - left or 1
    axis = line / abs(line) * math.sqrt(np.vdot(spread, spread).real / len(spread))
    return Fit(view, points, centre, axis, (left, right), nose)


class Tracker:
    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._seat = Seat()
        self.detect_seconds = 0.0
        self.drivers = 0  # goes up when another person is followed
        self.detector_yaw: float | None = None  # at the last confirmation
        self._face: Face | None = None  # where to look on the next frame
        self._following = False
        self._upright = 1 + 0j
        self._anchor = 0j  # from the landmarks' centre to the box's, as last confirmed
        self._likeness = np.zeros((1, 1), np.uint8)
        self._seen_s = self._confirmed_s = self._asked_s = -math.inf
        self._searched_s = self._thorough_s = -math.inf

    def follow(self, frame: np.ndarray, time_s: float, predict: Predict, side: str) -> Fit | None:
        fit = self._keep(frame, time_s, predict, side) if self._following else None
        fit = fit or self._find(frame, time_s, predict, side)
        self._following = fit is not None
        if fit is not None:
            assert self._face is not None
            middle = fit.centre + self._anchor
            self._face = Face(middle.real, middle.imag, self._face.side)
            self._upright = _turned_towards(self._upright, fit.axis)
            self._seen_s = time_s
            self._seat.occupy(self._face, time_s)
        return fit

    def _keep(self, frame: np.ndarray, time_s: float, predict: Predict, side: str) -> Fit | None:
        face = self._face
        assert face is not None
        if time_s - self._searched_s >= SURVEY_S:
            other = self._seat.challenger(self._search(frame, time_s, thorough=False), face, side, time_s)
            if other is not None:
                self._seat = Seat()
                self.drivers += 1
                return self._adopt(frame, other, time_s, predict)
        due = time_s - self._asked_s >= CONFIRM_S
        if due and (found := self._near(frame, face, time_s)):
            return self._confirm(frame, found, time_s, predict)
        fit = fit_landmarks(predict, View(frame, face), face, self._upright)
        likeness = cv2.matchTemplate(_thumbnail(fit), self._likeness, cv2.TM_CCOEFF_NORMED).item()
        moved = abs(fit.centre + self._anchor - complex(face.x, face.y)) > 0.1 * face.side
        if (likeness < SAME_FACE or moved) and not due and (found := self._near(frame, face, time_s)):
            return self._confirm(frame, found, time_s, predict)
        patient = time_s - self._confirmed_s < self._detector.patience_s
        return fit if likeness >= STILL_THERE and patient else None

    def _find(self, frame: np.ndarray, time_s: float, predict: Predict, side: str) -> Fit | None:
        just_lost, due = time_s - self._seen_s < NEARBY_S, time_s - self._searched_s >= CONFIRM_S
        if self._face and just_lost and self._asked_s < time_s:
            found = self._near(frame, self._face, time_s)
            if found:
                return self._confirm(frame, found, time_s, predict)
        if not (due or self._following):
            return None
        faces = self._search(frame, time_s, thorough=time_s - self._thorough_s >= THOROUGH_S)
        found = self._seat.choose(faces, side, time_s)
        return found and self._adopt(frame, found, time_s, predict)

    def _adopt(self, frame: np.ndarray, face: Face, time_s: float, predict: Predict) -> Fit | None:
        """A closer look sharpens the box, and rejects most things that only look like a face from afar."""
        found = self._near(frame, face, time_s)
        self._upright = 1
        return found and self._confirm(frame, found, time_s, predict)

    def _confirm(self, frame: np.ndarray, face: Face, time_s: float, predict: Predict) -> Fit:
        fit = fit_landmarks(predict, View(frame, face), face, self._upright)
        self._face, self._anchor = face, complex(face.x, face.y) - fit.centre
        self._likeness, self._confirmed_s = _thumbnail(fit), time_s
        self.detector_yaw = face.yaw
        return fit

    def _near(self, frame: np.ndarray, face: Face, time_s: float) -> Face | None:
        started, self._asked_s = time.perf_counter(), time_s
        found = self._detector.near(frame, face)
        self.detect_seconds += time.perf_counter() - started
        return found

    def _search(self, frame: np.ndarray, time_s: float, thorough: bool) -> list[Face]:
        started, self._searched_s = time.perf_counter(), time_s
        if thorough:
            self._thorough_s = time_s
        faces = self._detector.everywhere(frame, thorough)
        self.detect_seconds += time.perf_counter() - started
        return faces


def _thumbnail(fit: Fit) -> np.ndarray:
    """The face from brows to upper lip, too coarse for a blink to change it much."""
    return cv2.resize(fit.view.patch(fit.centre, fit.axis / 8, 32, 24), (16, 12))


def _turned_towards(upright: complex, axis: complex) -> complex:
    """Half way to the eyes' line, and at most 50 degrees from level, so that a bad fit cannot spin away."""
    angle = (math.atan2(upright.imag, upright.real) + math.atan2(axis.imag, axis.real)) / 2
    angle = min(max(angle, -0.87), 0.87)
    return complex(math.cos(angle), math.sin(angle))
