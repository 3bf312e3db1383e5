"""The engine on the CPU and as HLS C++, against NumPy, SciPy and definitions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from pynq_cpsos import SignOverlay
from pynq_cpsos.errors import DeviceError, InputError
from pynq_cpsos.signs import known_answers


def assert_close(found, expected):
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= 1e-5 * np.abs(expected).max()


def cell_maxima(plane, cell):
    return plane.reshape(len(plane) // cell, cell, -1, cell).max(axis=(1, 3))


@pytest.mark.parametrize("shape", [(8, 8), (3, 2, 16, 32), (8, 1024), (1024, 8), (256, 1024), (1024, 128)])
def test_transforms_equal_numpys(engine, shape):
    images = np.random.default_rng(0).standard_normal(shape)
    spectra = engine.rfft2(images)
    assert spectra.dtype == np.complex64
    assert_close(spectra, np.fft.rfft2(images))
    assert_close(engine.irfft2(spectra), images)


@settings(max_examples=15)
@given(st.integers(3, 7), st.integers(3, 7), st.integers(0, 999))
def test_the_inverse_equals_numpys_on_spectra_of_no_real_image(engine, row_bits, column_bits, seed):
    parts = np.random.default_rng(seed).standard_normal((2, 1 << row_bits, (1 << column_bits) // 2 + 1))
    assert_close(engine.irfft2(parts[0] + 1j * parts[1]), np.fft.irfft2(parts[0] + 1j * parts[1]))


def test_integers_views_and_empty_batches_are_taken(engine):
    pixels = np.random.default_rng(0).integers(0, 256, (32, 32), np.uint8)[::2].T
    assert_close(engine.rfft2(pixels), np.fft.rfft2(pixels))
    assert engine.rfft2(np.empty((0, 8, 16))).shape == (0, 8, 9)


@settings(max_examples=10)
@given(st.integers(1, 12), st.integers(1, 12), st.sampled_from([8, 16, 32]), st.integers(0, 999))
def test_peaks_are_those_of_a_direct_correlation(engine, height, width, cell, seed):
    rng = np.random.default_rng(seed)
    images, templates = rng.standard_normal((2, 32, 64)), rng.standard_normal((3, height, width))
    peaks = engine.correlate(images, templates, cell=cell)
    for image, template in np.ndindex(2, 3):
        plane, found = (
            ndimage.correlate(images[image], templates[template], mode="wrap"),
            peaks[image, template],
        )
        assert_close(found["score"], cell_maxima(plane, cell))
        assert_close(plane[found["y"].astype(int), found["x"].astype(int)], cell_maxima(plane, cell))


@pytest.mark.parametrize("law", [0, 0.1, 0.5])
def test_the_kth_law_and_the_peak_to_sidelobe_ratio(engine, law):
    rng = np.random.default_rng(1)
    image, template = rng.standard_normal((64, 32)), rng.standard_normal((5, 5))
    spectrum = np.fft.fft2(image)
    whitened = np.fft.ifft2(np.abs(spectrum) ** law * np.exp(1j * np.angle(spectrum))).real
    plane = ndimage.correlate(whitened, template, mode="wrap")
    peaks = engine.correlate(image, template[None], law=law, cell=16, psr=True)[0]
    assert_close(peaks["height"], cell_maxima(plane, 16))
    for peak in peaks.ravel():
        window = np.roll(plane, (10 - int(peak["y"]), 10 - int(peak["x"])), (0, 1))[:20, :20]
        window[8:12, 8:12] = np.nan
        assert peak["score"] == pytest.approx(
            (peak["height"] - np.nanmean(window)) / np.nanstd(window), rel=1e-4
        )


def test_an_empty_image_gives_each_cells_corner_and_no_nan(engine):
    peaks = engine.correlate(np.zeros((16, 16)), np.ones((1, 3, 3)), law=0.1, psr=True)
    assert peaks.ravel().tolist() == [(0, 0, 0, 0), (0, 0, 8, 0), (0, 0, 0, 8), (0, 0, 8, 8)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda o: o.rfft2(np.zeros((240, 640))), "power of two"),
        (lambda o: o.rfft2(np.zeros((8, 2048))), "to 1024"),
        (lambda o: o.rfft2(np.zeros(8)), "rows, columns"),
        (lambda o: o.rfft2(np.zeros((8, 8), complex)), "complex128"),
        (lambda o: o.irfft2(np.zeros((8, 8))), "8 x 14"),
        (lambda o: o.correlate(np.zeros((512, 8)), np.ones((1, 2, 2))), "to 256"),
        (lambda o: o.correlate(np.zeros((8, 8)), np.ones((1, 9, 2))), "larger than"),
        (lambda o: o.correlate(np.zeros((32, 32)), np.ones((1, 2, 2)), cell=12), "cell is 12"),
        (lambda o: o.correlate(np.zeros((8, 8)), np.ones((1, 2, 2)), law=2), "law is 2"),
    ],
)
def test_what_the_engine_cannot_do_is_refused(eu, call, message):
    with pytest.raises(InputError, match=message):
        call(eu)


def test_a_closed_overlay_says_so():
    with SignOverlay(backend="cpu") as overlay:
        pass
    with pytest.raises(DeviceError, match="closed"):
        overlay.read(np.zeros((40, 40), np.uint8))


def test_known_answers(engine):
    assert "rfft2" in known_answers.check(engine.backend)
