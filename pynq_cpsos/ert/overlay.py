"""LandmarkOverlay: an image and a box in, points out."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError, InputTypeError
from ..files import PathLike
from ..runtime.overlay import Overlay
from .cascade import run_cascade
from .formats import DLIB_68, ModelSource, find_model, load_model
from .model import Model
from .spec import ADD_FLOAT32, ADD_INT8, KERNEL, MAX_FACES

MAX_COORDINATE = 1 << 22  # beyond it, float32 cannot tell half a pixel


class LandmarkOverlay(Overlay):
    """Fits a model's points to the faces in an image.

    `model` is a dlib, DEST or packed file. None is dlib's 68-point model, which is not for commercial use.
    `precision` is float32, which reproduces dlib and DEST, or int8; left out, it is the file's own.
    """

    def __init__(
        self,
        model: ModelSource = None,
        backend: str = "auto",
        precision: str | None = None,
        xclbin: PathLike | None = None,
        **limits: Any,
    ) -> None:
        super().__init__(KERNEL, backend, xclbin, **limits)
        try:
            self._first = _Resident(self, model, precision)
        except BaseException:
            self.close()
            raise
        self.model = self._first.model
        self.points = self.model.sizes.points

    def predict(self, image: ArrayLike, box: Any) -> NDArray[np.float32]:
        """x and y in pixels: (points, 2) for one box, and (boxes, points, 2) for several.

        `image` is uint8, grey or colour, with any strides; colour counts as the mean of its first three
        channels. A box is (left, top, right, bottom), edges included, or a dlib rectangle. It may be
        fractional and may reach outside the image.
        """
        return self._predict(self._first, image, box)

    def load(self, model: ModelSource, precision: str | None = None) -> Predictor:
        """Put another model on this kernel. Using one or another then costs nothing."""
        return Predictor(self, _Resident(self, model, precision))

    def _predict(self, resident: _Resident, image: ArrayLike, box: Any) -> NDArray[np.float32]:
        self._require_open()
        pixels, boxes = _describe(image), _corners(box)
        shapes = np.empty((len(boxes) if boxes.ndim == 2 else 1, resident.points, 2), np.float32)
        if boxes.ndim == 1:
            self._cascade(resident, shapes, boxes[None], pixels)
            return shapes[0]
        for first in range(0, len(boxes), MAX_FACES):
            some = slice(first, first + MAX_FACES)
            self._cascade(resident, shapes[some], boxes[some], pixels)
        return shapes

    def _cascade(
        self, resident: _Resident, shapes: NDArray[Any], boxes: NDArray[Any], pixels: tuple[Any, ...]
    ) -> None:
        faces = len(boxes)
        # Made for each call, so that threads share nothing.
        intensities = np.empty((faces, resident.pixels), np.int32)
        sums = np.empty((faces, resident.columns), np.float32)
        host = (shapes, boxes, *pixels, intensities, sums, *resident.tables)
        kernel = (*resident.forest, intensities, sums, faces, *resident.scalars)
        if self._in_process:
            run_cascade(resident.stages, host, kernel, None)
        else:
            run_cascade.py_func(resident.stages, host, kernel, self._launch)  # type: ignore[attr-defined]

    def _facts(self) -> dict[str, object]:
        return {"model": self._first.name, **self.model.facts()}


class Predictor:
    """A further model on an overlay's kernel. It leaves the device with its last reference."""

    def __init__(self, overlay: LandmarkOverlay, resident: _Resident) -> None:
        self._overlay, self._resident = overlay, resident
        self.model, self.points = resident.model, resident.points

    def predict(self, image: ArrayLike, box: Any) -> NDArray[np.float32]:
        """As `LandmarkOverlay.predict`."""
        return self._overlay._predict(self._resident, image, box)

    def __repr__(self) -> str:
        return f"<Predictor {self._resident.name} on {self._overlay.backend}: {self.model!r}>"


class _Resident:
    """An uploaded model, and its share of the cascade's arguments.

    It does not refer to its overlay, as a cycle would hold the device's memory until a garbage collection.
    """

    def __init__(self, overlay: LandmarkOverlay, source: ModelSource, precision: str | None) -> None:
        if isinstance(source, Model):
            self.name = "in memory"
        else:
            source = find_model(source)
            self.name = source.name + " (not for commercial use)" * (source.name in DLIB_68.names)
        self.model = model = load_model(source, precision)
        sizes = model.sizes
        self.stages, self.points = sizes.stages, sizes.points
        self.pixels, self.columns = model.anchors.shape[1], sizes.columns
        self.tables = (
            sizes.dest, model.mean_shape, model.references, model.residuals, model.anchors, model.offsets, model.basis
        )  # fmt: skip
        operation = ADD_INT8 if sizes.components else ADD_FLOAT32
        self.scalars = operation, int(sizes.dest), sizes.trees, sizes.depth, self.pixels, self.columns
        forest = model.splits.reshape(-1), model.leaves.reshape(-1).view(np.uint32)
        self.forest = forest if overlay._in_process else tuple(map(overlay._upload, forest))


def _describe(image: ArrayLike) -> tuple[Any, ...]:
    """The first byte, the shape and the strides, so that one compiled function reads any layout in place."""
    array = np.asarray(image)
    if array.dtype != np.uint8:
        found = array.dtype if array.ndim else type(image).__name__
        raise InputTypeError(f"The image must be an array of uint8, from 0 to 255; it is {found}.")
    if array.ndim == 2:
        array = array[:, :, None]
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4) or not array.size:
        raise InputError(
            f"The image has shape {np.shape(image)}; give (height, width), or (height, width, 3 or 4) for colour."
        )
    origin = array[0, 0, :1]
    origin.setflags(write=False)
    return origin, *array.shape, *array.strides


def _corners(box: Any) -> NDArray[np.float64]:
    """One box as (4,), or several as (n, 4)."""
    try:
        corners = np.asarray(_unwrapped(box))
        if corners.dtype == object and corners.ndim:
            corners = np.asarray([_unwrapped(each) for each in box])
    except ValueError as error:
        raise InputError("The boxes differ in length; each is (left, top, right, bottom).") from error
    if corners.dtype.kind not in "iuf":
        raise InputTypeError(
            f"A box is four numbers (left, top, right, bottom) or a dlib rectangle, not {box!r:.80}."
        )
    if corners.shape == (0,):
        return np.empty((0, 4))
    if corners.ndim not in (1, 2) or corners.shape[-1] != 4:
        raise InputError(
            f"The boxes have shape {corners.shape}; give (left, top, right, bottom), or rows of that."
        )
    rows = corners.tolist()
    for left, top, right, bottom in rows if corners.ndim == 2 else (rows,):
        if not (
            -MAX_COORDINATE <= left <= right <= MAX_COORDINATE
            and -MAX_COORDINATE <= top <= bottom <= MAX_COORDINATE
        ):
            raise InputError(
                f"{left, top, right, bottom} is not a box: give (left, top, right, bottom), not a width and "
                f"height, with left <= right, top <= bottom and all within {MAX_COORDINATE:,} of the origin."
            )
    return corners.astype(np.float64, order="C")


def _unwrapped(box: Any) -> Any:
    if callable(getattr(box, "left", None)):
        return box.left(), box.top(), box.right(), box.bottom()
    return box
