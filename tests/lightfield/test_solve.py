"""`solve` against SciPy's bounded least squares, on every kind of image, and on bad input."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse

from pynq_cpsos import LightFieldOverlay
from pynq_cpsos.errors import CheckError, DeviceError, InputError
from pynq_cpsos.lightfield import known_answers
from pynq_cpsos.lightfield.optics import Optics
from pynq_cpsos.lightfield.synthetic import eye_chart
from tests.support import CPU_AND_EMU, needs_pynq

SOLVERS = ["fista", "lbfgs"]


@pytest.fixture(scope="module")
def overlay():
    with LightFieldOverlay(backend="cpu") as overlay:
        yield overlay


def psnr(matrix, screen, image):
    return -10 * np.log10(
        np.mean((matrix.astype(float) @ screen - image.reshape(-1, *screen.shape[1:])) ** 2)
    )


@pytest.mark.parametrize("solver", SOLVERS)
@settings(max_examples=10)
@given(st.integers(0, 2**32 - 1), st.booleans(), st.sampled_from([0.3, 1, 30]))
def test_reaches_the_optimum_of_any_matrix(solver, seed, signed, scale):
    rng = np.random.default_rng(seed)
    dense = scale * rng.uniform(-signed, 1, (48, 30)) * (rng.random((48, 30)) < 0.15)
    dense[:, 7] = dense[5] = 0
    image = rng.random((6, 8))
    best = optimize.lsq_linear(dense, image.ravel(), (0, 1), method="bvls").x
    with LightFieldOverlay(sparse.csc_matrix(dense), backend="cpu") as overlay:
        default, close = (
            overlay.solve(image, solver=solver),
            overlay.solve(image, solver=solver, tolerance_db=1e-4),
        )
    assert default.converged
    assert default.psnr_db > psnr(dense, best, image) - 0.5
    assert psnr(dense, close.screen, image) == pytest.approx(psnr(dense, best, image), abs=0.01)
    assert close.screen[7] == 0 <= close.screen.min() <= close.screen.max() <= 1


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(32, 48), (32, 48, 3), (21, 34), (21, 33, 3), (30, 30, 1)])
def test_report_is_true_for_any_shape(overlay, solver, shape):
    chart = eye_chart(*shape[:2])
    image = chart[..., : shape[2]] if len(shape) == 3 else chart[..., 0]
    solution = overlay.solve(image, solver=solver)
    matrix = Optics().projection(shape[:2]).matrix
    assert solution.screen.shape == (matrix.shape[1], *shape[2:])
    assert solution.screen_image.shape == (*Optics().screen_shape(shape[:2]), *shape[2:])
    assert 0 <= solution.screen.min() <= solution.screen.max() <= 1
    assert solution.psnr_db == pytest.approx(psnr(matrix, solution.screen, image), abs=1e-3)
    np.testing.assert_allclose(solution.seen, (matrix @ solution.screen).reshape(shape), atol=1e-5)
    assert solution.converged
    assert solution.psnr_db > overlay.solve(image, tolerance_db=0, max_iterations=300).psnr_db - 0.5
    assert solution.psnr_db > -10 * np.log10(np.mean((overlay.uncorrected(image) - image) ** 2)) + 3


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("level", [0, 0.5, 1])
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (8, 8)])
def test_flat_images(overlay, solver, level, shape):
    image = np.full(shape, level)
    assert overlay.solve(image, solver=solver).iterations == 0
    forced = overlay.solve(image, solver=solver, enough_db=np.inf, tolerance_db=0, max_iterations=10)
    np.testing.assert_allclose(forced.seen, image, atol=1e-5)


def test_limit_on_iterations_is_reported(overlay):
    solution = overlay.solve(eye_chart(32, 32), max_iterations=2)
    assert (solution.iterations, solution.converged) == (2, False)
    assert "not converged" in repr(solution)
    assert f"{solution.psnr_db:.2f} dB" in solution._repr_html_()


def test_types_and_layouts_agree_and_the_input_is_kept(overlay):
    pixels = (eye_chart(16, 20) * 255).astype(np.uint8)
    expected, floats = overlay.solve(pixels).screen, pixels / np.float32(255)
    floats.flags.writeable = False
    for image in floats, np.asfortranarray(floats), floats.tolist(), pixels.astype(np.uint16) * 257:
        np.testing.assert_allclose(overlay.solve(image).screen, expected, atol=1e-4)


def test_counts_are_normalised_and_the_matrix_is_kept():
    counts = sparse.csr_matrix(np.array([[3, 1, 0], [0, 2, 2]], np.uint16))
    for matrix in counts, counts.tocoo(), counts.tolil(), (counts / 4).tocoo():
        before = matrix.copy()
        with LightFieldOverlay(matrix, backend="cpu") as overlay:
            np.testing.assert_allclose(overlay.project([1, 0, 1]), [0.75, 0.5])
        assert matrix.dtype == before.dtype
        assert (matrix != before).nnz == 0


@pytest.mark.parametrize("solver", SOLVERS)
def test_video_starts_warm_and_survives_a_cut(overlay, solver):
    chart = eye_chart(48, 48)
    frames = [chart, chart * 0.99, chart * 0.98, 1 - chart[::-1]]
    warm = list(overlay.solve_frames(frames, solver=solver))
    cold = [overlay.solve(frame, solver=solver) for frame in frames]
    assert all(w.psnr_db > c.psnr_db - 0.25 for w, c in zip(warm, cold, strict=True))
    assert all(warm[k].iterations < cold[k].iterations for k in (1, 2))
    assert warm[3].history_db == cold[3].history_db


def test_threads_share_an_overlay(overlay):
    images = [eye_chart(16, 16 + 2 * (k % 2))[..., k % 3] for k in range(8)]
    with ThreadPoolExecutor(3) as pool:
        for image, solution in zip(images, pool.map(overlay.solve, images), strict=True):
            np.testing.assert_array_equal(solution.screen, overlay.solve(image).screen)


@needs_pynq
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(32, 40), (15, 21)])
def test_emulated_device_agrees(overlay, solver, shape):
    image = eye_chart(*shape)
    with LightFieldOverlay(backend="emu") as emulated:
        solution = emulated.solve(image, solver=solver)
    assert solution.psnr_db == pytest.approx(overlay.solve(image, solver=solver).psnr_db, abs=0.05)
    assert solution.psnr_db == pytest.approx(
        psnr(Optics().projection(shape).matrix, solution.screen, image), abs=1e-3
    )


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.full((8, 8), np.nan), {}, "NaN"),
        (np.full((8, 8), 255.0), {}, "spans 255"),
        (np.zeros((0, 8)), {}, "shape"),
        (np.zeros((8, 8, 5)), {}, "colours"),
        (np.zeros((8, 8), complex), {}, "complex"),
        ("photo.png", {}, "str"),
        (np.zeros((8, 9)), {}, "64 pixels"),
        (np.zeros((4, 16)), {}, "64 pixels"),
        (np.zeros((8, 8)), {"solver": "newton"}, "fista"),
        (np.zeros((8, 8)), {"tolerance_db": np.nan}, "tolerance_db"),
        (np.zeros((8, 8)), {"max_iterations": -1}, "max_iterations"),
        (np.zeros((8, 8)), {"start": np.zeros(5)}, "start"),
        (np.zeros((8, 8, 3)), {"start": np.zeros(10_000)}, "colours"),
    ],
)
def test_bad_images_and_options(image, options, message):
    matrix = Optics().projection((8, 8)).matrix
    with LightFieldOverlay(matrix, backend="cpu") as overlay, pytest.raises(InputError, match=message):
        overlay.solve(image, **options)


@pytest.mark.parametrize(
    ("matrix", "shapes", "message"),
    [
        (np.eye(4), {}, "scipy.sparse"),
        (sparse.eye(4) * 1j, {}, "real"),
        (sparse.eye(4) * np.nan, {}, "NaN"),
        (sparse.eye(4) * 1e300, {}, "huge"),
        (sparse.csr_matrix((4, 4)), {}, "no entry"),
        (sparse.csc_matrix(([1.0], [9], [0, 1]), (4, 1)), {}, "damaged"),
        (sparse.coo_matrix(([1.0], ([0], [0])), (4, 2**40)), {}, "limits"),
        (sparse.eye(4), {"image_shape": (3, 3)}, "4 rows"),
        (sparse.eye(4), {"screen_shape": 4}, "height, width"),
    ],
)
def test_bad_matrices(matrix, shapes, message):
    with pytest.raises(InputError, match=message):
        LightFieldOverlay(matrix, backend="cpu", **shapes)


@needs_pynq
def test_an_iteration_is_one_launch():
    image, costs = eye_chart(16, 16), []
    with LightFieldOverlay(backend="emu") as emulated:
        emulated.solve(image)
        for limit in 3, 8:
            before = emulated.counters
            emulated.solve(image, max_iterations=limit, tolerance_db=0)
            costs.append(emulated.counters - before)
    assert costs[1].launches - costs[0].launches == 5


@pytest.mark.parametrize("backend", CPU_AND_EMU)
def test_self_check_passes_and_can_fail(backend, monkeypatch):
    assert "solvers" in known_answers.check(backend)
    project = LightFieldOverlay.project
    monkeypatch.setattr(LightFieldOverlay, "project", lambda self, screen: project(self, screen) * 1.001)
    with pytest.raises(CheckError):
        known_answers.check(backend)


def test_closed_overlay_refuses():
    with LightFieldOverlay(backend="cpu") as overlay:
        overlay.solve(np.zeros((4, 4)))
    with pytest.raises(DeviceError, match="closed"):
        overlay.solve(np.zeros((4, 4)))


@pytest.mark.parametrize("solver", SOLVERS)
def test_odd_sides_are_solved_as_if_the_screen_were_not_folded(overlay, solver):
    image = np.random.default_rng(0).random((9, 11))
    options = {"solver": solver, "max_iterations": 6}
    folded = overlay.solve(image, **options)
    with LightFieldOverlay(overlay.projection.matrix, backend="cpu") as shapeless:
        whole = shapeless.solve(image.ravel(), **options)
    assert folded.history_db == pytest.approx(whole.history_db, abs=1e-3)
    assert folded.screen == pytest.approx(whole.screen, abs=1e-4)
    assert folded.seen.ravel() == pytest.approx(whole.seen, abs=1e-4)


def test_an_eye_in_focus_needs_no_correction():
    image = np.random.default_rng(0).random((60, 100))
    projection = Optics(dioptres=0).projection(image.shape)
    for source in (projection, projection.matrix):
        with LightFieldOverlay(
            source, image_shape=image.shape, screen_shape=projection.screen_shape
        ) as sharp:
            assert sharp.uncorrected(image) == pytest.approx(image, abs=1e-5)
