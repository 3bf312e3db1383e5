"""The correlation engine on a CPU. SciPy's FFT is vectorised on NEON as on x86; nothing is compiled."""

from __future__ import annotations

import math

import numpy as np
from scipy import fft

from pynq_cpsos.signs.spec import (
    FORWARD,
    INVERSE,
    LAW_ONE,
    LEAST_POWER,
    PEAK,
    PEAK_SIDE,
    SIDELOBE_SIDE,
    SPARE_COLUMNS,
)


def correlate_signs(
    source: np.ndarray,
    filters: np.ndarray,
    result: np.ndarray,
    operation: int,
    count: int,
    rows: int,
    columns: int,
    filter_count: int,
    cell: int,
    law: int,
    by_psr: int,
) -> None:
    """The kernel that spec.py describes."""

    def shaped(array: np.ndarray, dtype: np.dtype | type, *shape: int) -> np.ndarray:
        return array.reshape(-1).view(dtype)[: math.prod(shape)].reshape(shape)

    half, pitch = columns // 2 + 1, columns // 2 + SPARE_COLUMNS
    if operation == INVERSE:
        spectra = shaped(source, np.complex64, count, rows, pitch)
        images = shaped(result, np.float32, count, rows, 2 * pitch)
        images[..., :columns], images[..., columns:] = fft.irfft2(spectra[..., :half]), 0
        return
    images = shaped(source, np.float32, count, rows, columns)
    if operation == FORWARD:
        spectra = shaped(result, np.complex64, count, rows, pitch)
        spectra[..., :half], spectra[..., half:] = fft.rfft2(images), 0
        return
    bank = shaped(filters, np.complex64, filter_count, rows, pitch)[..., :half]
    peaks = shaped(result, PEAK, count, filter_count, rows // cell, columns // cell)
    product = np.empty((rows, half), np.complex64)
    for image, image_peaks in zip(images, peaks, strict=True):  # a plane at a time stays in the cache
        spectrum = _kth_law(fft.rfft2(image), law / LAW_ONE)
        for one_filter, plane_peaks in zip(bank, image_peaks, strict=True):
            np.multiply(spectrum, one_filter, out=product)
            plane = fft.irfft(fft.ifft(product, axis=0, overwrite_x=True), axis=1)
            _find_peaks(plane, cell, plane_peaks)
            if by_psr:
                plane_peaks["score"] = _peak_to_sidelobe(plane, plane_peaks)


def _kth_law(spectrum: np.ndarray, law: float) -> np.ndarray:
    squares = np.square(spectrum.view(np.float32))
    power = squares[:, ::2] + squares[:, 1::2]
    power += np.float32(LEAST_POWER)
    # The default law needs only square roots, which every CPU has as a vector instruction.
    spectrum *= 1 / np.sqrt(np.sqrt(power)) if law == 0.5 else power ** np.float32((law - 1) / 2)
    return spectrum


def _find_peaks(plane: np.ndarray, cell: int, peaks: np.ndarray) -> None:
    """The highest point of each cell; of equals, the leftmost and then the topmost."""
    bands = plane.reshape(-1, cell, plane.shape[1])
    tops = bands.max(axis=1).reshape(*peaks.shape, cell)
    band = np.arange(len(bands))[:, None]
    x = tops.argmax(axis=2) + np.arange(0, plane.shape[1], cell)
    y = bands[band, :, x].argmax(axis=2) + band * cell
    peaks["x"], peaks["y"] = x, y
    peaks["score"] = peaks["height"] = plane[y, x]


def _peak_to_sidelobe(plane: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """(peak - mean) / deviation of the window round each peak less its middle. The plane wraps round."""
    offsets = np.arange(SIDELOBE_SIDE) - SIDELOBE_SIDE // 2
    middle = (offsets >= -PEAK_SIDE // 2) & (offsets < PEAK_SIDE // 2)
    down, across = (offsets[index] for index in np.nonzero(~(middle[:, None] & middle)))
    y = (peaks["y"].astype(int)[..., None] + down) & (plane.shape[0] - 1)
    x = (peaks["x"].astype(int)[..., None] + across) & (plane.shape[1] - 1)
    sidelobe = plane[y, x]
    return (peaks["height"] - sidelobe.mean(axis=-1)) / np.sqrt(sidelobe.var(axis=-1) + LEAST_POWER)
