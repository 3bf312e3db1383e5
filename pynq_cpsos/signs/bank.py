"""A bank: the filters that find signs, the reader that names them, and its threshold. Stored as .npz."""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pynq_cpsos.errors import InputError
from pynq_cpsos.files import PathLike, check_outputs, replacing
from pynq_cpsos.signs.methods import METHODS
from pynq_cpsos.signs.network import PATCH, weight_shapes
from pynq_cpsos.signs.regions import REGIONS, find_region
from pynq_cpsos.signs.spec import MAX_FILTERS

FORMAT = "cpsos-signs"
VERSION = 1
MAX_BANK_BYTES = 16 << 20  # unpacked; a bank holds under 1 MiB
MAX_SPEEDS = MAX_FILTERS
DRAWN_FOLDER = Path(__file__).with_name("banks")


@dataclass(frozen=True, eq=False, repr=False)
class Bank:
    region: str
    method: str
    speeds: tuple[int, ...]
    detectors: np.ndarray  # (filters, PATCH, PATCH), the sign's centre at [PATCH // 2, PATCH // 2]
    sizes: np.ndarray  # (filters, 2): width and height of the sign in each detector
    reader: list[np.ndarray]  # the network's matrices, or one array of MACE filters (speeds, PATCH, PATCH)
    threshold: float  # a reading counts when its score is above this
    origin: str  # what it was trained on, in words

    def __post_init__(self) -> None:
        find_region(self.region)
        classes, filters = len(self.speeds), len(self.detectors)
        reader = weight_shapes(classes + 1) if self.method == "network" else [(classes, PATCH, PATCH)]
        arrays = [self.detectors, self.sizes, *self.reader]
        if not (
            self.method in METHODS
            and 0 < classes <= MAX_SPEEDS
            and 0 < filters <= MAX_FILTERS
            and [array.shape for array in arrays] == [(filters, PATCH, PATCH), (filters, 2), *reader]
            and all(np.isfinite(array).all() for array in arrays)
            and np.isfinite(self.threshold)
            and np.all((self.sizes > 4) & (self.sizes < 2 * PATCH))
        ):
            raise InputError("The parts of this bank do not fit together. Train it again.")

    @property
    def unit(self) -> str:
        return REGIONS[self.region].unit

    def __repr__(self) -> str:
        return (
            f"<Bank {self.region}, {self.method} method: {', '.join(map(str, self.speeds))} {self.unit}; "
            f"threshold {self.threshold:.3f}; from {self.origin}>"
        )

    @classmethod
    def drawn(cls, region: str = "eu") -> Bank:
        """The shipped bank for a region, trained on drawn signs alone."""
        find_region(region)
        return cls.load(DRAWN_FOLDER / f"{region}.npz")

    def save(self, path: PathLike) -> None:
        header = {"format": FORMAT, "version": VERSION}
        header |= {
            name: getattr(self, name) for name in ("region", "method", "speeds", "threshold", "origin")
        }
        arrays: dict = {f"reader{index}": array.astype(np.float16) for index, array in enumerate(self.reader)}
        check_outputs([path])
        packed = io.BytesIO()  # on a full disk, NumPy 1 leaves its archive open and prints a traceback
        np.savez_compressed(
            packed, header=json.dumps(header), detectors=self.detectors, sizes=self.sizes, **arrays
        )
        with replacing(path) as scratch:
            scratch.write_bytes(packed.getvalue())

    @classmethod
    def load(cls, path: PathLike) -> Bank:
        remedy = "Make one with 'cpsos signs train'."
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_BANK_BYTES:
                    raise ValueError("far too large")
            with np.load(path, allow_pickle=False) as stored:
                header = json.loads(str(stored["header"]))
                if (header["format"], header["version"]) != (FORMAT, VERSION):
                    raise ValueError(
                        f"{header['format']} version {header['version']}; we read version {VERSION}"
                    )
                layers = sum(name.startswith("reader") for name in stored.files)
                return cls(
                    header["region"],
                    header["method"],
                    tuple(int(speed) for speed in header["speeds"]),
                    stored["detectors"].astype(np.float32),
                    stored["sizes"].astype(float),
                    [stored[f"reader{index}"].astype(np.float32) for index in range(layers)],
                    float(header["threshold"]),
                    str(header["origin"]),
                )
        except OSError as error:
            raise InputError(f"Cannot read the bank {path}: {error.strerror or error}. {remedy}") from error
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            KeyError,
            MemoryError,
            TypeError,
            ValueError,
        ) as error:
            raise InputError(f"{path} is not a usable bank of signs ({error}). {remedy}") from error
