"""DEST models, against what DEST itself predicted and against a definition of its trees."""

from pathlib import Path

import numpy as np
import pytest

from pynq_cpsos.ert.formats import load_model, save_model
from pynq_cpsos.ert.overlay import LandmarkOverlay
from tests.ert.makers import dest_bytes
from tests.support import CPU_AND_EMU

DATA = Path(__file__).with_name("data")


@pytest.mark.parametrize("backend", CPU_AND_EMU)
@pytest.mark.parametrize("name", ["tall", "wide"])
def test_models_that_dest_trained_give_its_points(backend, name, tmp_path):
    recorded = np.load(DATA / "dest_predictions.npz")
    save_model(load_model(DATA / f"dest_{name}.bin"), tmp_path / "packed.ert")
    with LandmarkOverlay(DATA / f"dest_{name}.bin", backend) as overlay:
        packed, small = overlay.load(tmp_path / "packed.ert"), overlay.load(tmp_path / "packed.ert", "int8")
        errors = []
        for image, boxes, expected in zip(recorded["images"], recorded["boxes"], recorded[name], strict=True):
            np.testing.assert_allclose(overlay.predict(image, boxes), expected, atol=1e-4)
            assert np.array_equal(
                packed.predict(np.dstack([image] * 3), boxes), overlay.predict(image, boxes)
            )
            errors.append(np.abs(small.predict(image, boxes) - expected))
    assert np.median(errors) < 0.05


@pytest.mark.parametrize("backend", CPU_AND_EMU)
def test_uneven_stages_early_leaves_and_fractional_thresholds(backend, tmp_path):
    def leaf(x):
        return -1, -1, 0, [x, 0]

    # On a ramp of 10 a pixel, with a box 8 wide, pixel 0 is 2.5 brighter than pixel 1.
    image, offsets = np.tile(np.arange(0, 200, 10, np.uint8), (20, 1)), [[1 / 32, 0], [0, 0]]
    unreached = 9999, 9999, 0, []
    trees = [
        (3, [(0, 1, 2.49, []), leaf(1), (0, 1, 0, []), unreached, unreached, leaf(100), leaf(100)]),
        (3, [(0, 1, 2.5, []), leaf(100), (1, 0, -2.51, []), unreached, unreached, leaf(2), leaf(100)]),
        (1, [(0, 1, 0, [4, 0])]),
    ]
    stages = [(offsets, [0, 0], [0, 0.25], 1 / 8, trees), ([[0, 0]], [0], [0, 0.5], 1, [])]
    (tmp_path / "model").write_bytes(dest_bytes([[0, 0]], stages))
    with LandmarkOverlay(tmp_path / "model", backend) as overlay:
        assert overlay.predict(image, (4, 4, 12, 12)).tolist() == [[8 + 7, 8 + 6]]
