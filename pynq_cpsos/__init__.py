"""PYNQ overlays for Zynq MPSoC boards, each with a tuned CPU path and an emulated device."""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import CpsosError, DeviceError, InputError, UnavailableError

if TYPE_CHECKING:
    from .dsm.monitor import DriverMonitor
    from .ert.overlay import LandmarkOverlay
    from .genome.database import GenomeDatabase
    from .genome.overlay import SOMOverlay
    from .lightfield.overlay import LightFieldOverlay
    from .nn.overlay import StreamingNetOverlay
    from .ntt.overlay import NTTOverlay
    from .signs.overlay import SignOverlay
    from .status import check, info

# Imported on first use: on a Cortex-A53, Numba and OpenCV take seconds each.
_HOMES = {
    "DriverMonitor": "dsm.monitor",
    "GenomeDatabase": "genome.database",
    "LandmarkOverlay": "ert.overlay",
    "LightFieldOverlay": "lightfield.overlay",
    "NTTOverlay": "ntt.overlay",
    "SOMOverlay": "genome.overlay",
    "SignOverlay": "signs.overlay",
    "StreamingNetOverlay": "nn.overlay",
    "check": "status",
    "info": "status",
}

__all__ = [
    "CpsosError",
    "DeviceError",
    "DriverMonitor",
    "GenomeDatabase",
    "InputError",
    "LandmarkOverlay",
    "LightFieldOverlay",
    "NTTOverlay",
    "SOMOverlay",
    "SignOverlay",
    "StreamingNetOverlay",
    "UnavailableError",
    "check",
    "info",
]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
