"""The matrix against rays traced one by one, and optics that cannot be."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from pynq_cpsos.errors import InputError
from pynq_cpsos.lightfield.optics import Optics


def traced(optics, focus_mm, image_shape, screen_shape):
    """The definition: every ray from every retina sample, in millimetres."""
    points = (np.arange(128) - 63.5) / 128 * optics.pupil_mm
    pupil = np.stack(np.meshgrid(points, points, indexing="ij")).reshape(2, 1, -1)
    pupil = pupil[..., np.hypot(*pupil[:, 0]) <= optics.pupil_mm / 2]
    sides, pixels = (np.reshape(shape, (2, 1, 1)) for shape in (image_shape, screen_shape))
    sample = (np.indices(image_shape).reshape(2, -1, 1) - (sides - 1) / 2) * optics.pinhole_mm
    on_mask = sample + pupil * (1 - optics.distance_mm / focus_mm)
    pinhole = (np.floor(on_mask / optics.pinhole_mm + sides / 2) + 0.5 - sides / 2) * optics.pinhole_mm
    on_screen = pinhole + optics.gap_mm * (pinhole - pupil) / optics.distance_mm
    columns = np.ravel_multi_index(
        np.floor(on_screen / optics.pixel_mm + pixels / 2).astype(int), screen_shape
    )
    rows = np.indices(columns.shape)[0]
    shape = math.prod(image_shape), math.prod(screen_shape)
    return sparse.csr_matrix((np.full(rows.size, 1 / pupil.shape[2]), (rows.ravel(), columns.ravel())), shape)


@settings(max_examples=12)
@given(st.integers(0, 2**32 - 1), st.integers(1, 6), st.integers(1, 7))
def test_matrix_counts_the_rays(seed, height, width):
    low, high = [120, 200, 2, 0.05, 0.25, 2], [2000, 500, 8, 0.12, 0.6, 9]
    focus, *others = np.random.default_rng(seed).uniform(low, high)
    optics = Optics(None, focus, *others)
    projection = optics.projection((height, width))
    expected = traced(optics, focus, (height, width), projection.screen_shape)
    assert abs(projection.matrix - expected).max() < 1e-6


def test_defaults_have_the_papers_size():
    assert Optics().projection().matrix.shape == (128 * 128, 700 * 700)


@pytest.mark.parametrize(("dioptres", "focus_mm"), [(-8, 125), (2, 500), (4, math.inf), (-2, 250), (0, 250)])
def test_dioptres_are_a_prescription(dioptres, focus_mm):
    one, other = (o.projection((6, 6)).matrix for o in (Optics(dioptres), Optics(focus_mm=focus_mm)))
    assert (one != other).nnz == 0


def test_matrix_is_cached_and_read_only():
    projection = Optics(pupil_mm=3).projection((4, 6))
    assert Optics(pupil_mm=3).projection([4, 6]) is projection
    with pytest.raises(ValueError, match="read-only"):
        projection.matrix.data[0] = 0


@pytest.mark.parametrize(
    "optics", [Optics(), Optics(dioptres=-12, pupil_mm=8, gap_mm=12), Optics(pixel_mm=0.07)]
)
def test_no_ray_leaves_a_wide_screen(optics):
    projection = optics.projection((2, 900))
    y, x = np.divmod(projection.matrix.indices, projection.screen_shape[1])
    left_sample = x[: projection.matrix.indptr[1]]
    assert left_sample.max() < projection.screen_shape[1] / 2  # none wrapped round to the other side
    assert 0 <= y.min() <= y.max() < projection.screen_shape[0]


@pytest.mark.parametrize("image_shape", [(3000, 4000), (10, 10), (1, 900), (777, 333)])
def test_fit_fills_the_screen(image_shape):
    optics, screen = Optics(), (1080, 1920)
    height, width = optics.fit(image_shape, screen)
    assert (np.array(optics.screen_shape((height, width))) <= screen).all()
    assert (np.array(optics.screen_shape((height + 2, width + 2))) > screen).any()


@pytest.mark.parametrize(
    ("settings_", "message"),
    [
        ({"pupil_mm": 0}, "pupil_mm"),
        ({"pupil_mm": 45}, "wider than an eye"),
        ({"distance_mm": -250}, "distance_mm"),
        ({"distance_mm": 0.25}, "viewing distance"),
        ({"gap_mm": math.nan}, "gap_mm"),
        ({"pixel_mm": math.inf}, "pixel_mm"),
        ({"pixel_mm": 78}, "two pixels"),
        ({"pixel_mm": 7.8e-5}, "millimetres"),
        ({"pixel_mm": 1e-320}, "millimetres"),
        ({"focus_mm": "far"}, "focus_mm"),
        ({"focus_mm": 0.45}, "millimetres"),
        ({"dioptres": math.nan}, "dioptres"),
        ({"dioptres": 1e308}, "millimetres"),
        ({"dioptres": 2, "focus_mm": 400}, "give one"),
    ],
)
def test_impossible_optics(settings_, message):
    with pytest.raises(InputError, match=f"(?i){message}"):
        Optics(**settings_).projection()


def test_sizes_that_cannot_be_shown():
    with pytest.raises(InputError, match="limit"):
        Optics().projection((1080, 1920))
    with pytest.raises(InputError, match="needs a screen of 700x700"):
        Optics().projection((128, 128), (640, 960))
    with pytest.raises(InputError, match="no room"):
        Optics().fit((128, 128), (40, 40))
