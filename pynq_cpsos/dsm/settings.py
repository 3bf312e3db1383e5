"""Every threshold of the driver monitor, in seconds, degrees and ratios."""

from __future__ import annotations

import dataclasses
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

DETECTORS = ("yunet", "haar", "hog")
MAX_SETTINGS_BYTES = 1 << 20


def _number(default: float, low: float, high: float) -> Any:
    return field(default=default, metadata={"range": (low, high)})


def _choice(*choices: str) -> Any:
    return field(default=choices[0], metadata={"choices": choices})


@dataclass(frozen=True)
class Settings:
    """Checked on creation. Change a running monitor with `monitor.settings = monitor.settings.replace(...)`."""

    # Eyes, on the scale of `DriverState.eye_opening`. The gap between the two is hysteresis.
    eyes_shut_below: float = _number(0.3, 0, 1)
    eyes_open_above: float = _number(0.5, 0, 1)
    blink_min_s: float = _number(0.05, 0, 1)
    eyes_closed_s: float = _number(1.0, 0.1, 60)

    yawn_above: float = _number(0.35, 0.05, 2)
    yawn_s: float = _number(1.0, 0.1, 60)

    look_away_deg: float = _number(25.0, 5, 90)
    look_away_s: float = _number(0.5, 0, 60)
    no_face_s: float = _number(0.5, 0, 60)

    # Alerts, at the times of Euro NCAP's Driver Engagement protocol.
    microsleep_s: float = _number(1.0, 0.1, 60)
    sleep_s: float = _number(3.0, 0.1, 60)
    unresponsive_s: float = _number(6.0, 0.1, 600)
    long_distraction_s: float = _number(3.0, 0.1, 60)
    warning_ignored_s: float = _number(3.0, 0.1, 600)  # from a distraction alert to unresponsive
    glances_total_s: float = _number(10.0, 0.1, 600)
    glances_window_s: float = _number(30.0, 1, 600)
    attention_reset_s: float = _number(2.0, 0.1, 600)  # this long on the road ends a short_glances alert
    camera_blocked_s: float = _number(5.0, 0.1, 600)  # the protocol allows 10
    eyes_unseen_s: float = _number(5.0, 0.1, 600)

    window_s: float = _number(60.0, 1, 3600)  # of PERCLOS and the blink measures
    drowsy_perclos: float = _number(0.2, 0.01, 1)

    # Where the driver is in the picture when several faces are in view.
    driver: str = _choice("largest", "left", "right")

    # A landmark model per condition. A missing night model is the day model, a missing mirror model is
    # the dash model, and None there is dlib's.
    camera: str = _choice("dash", "mirror")
    day_model: str | Path | None = None
    night_model: str | Path | None = None
    mirror_day_model: str | Path | None = None
    mirror_night_model: str | Path | None = None
    night_below: float = _number(50.0, 0, 255)  # the face's mean grey level
    day_above: float = _number(70.0, 0, 255)

    def __post_init__(self) -> None:
        for setting in dataclasses.fields(self):
            _check(setting, getattr(self, setting.name))
        for lower, upper in _ORDERED:
            if getattr(self, lower) > getattr(self, upper):
                raise ValueError(
                    f"{lower} ({getattr(self, lower)}) must not exceed {upper} ({getattr(self, upper)})"
                )

    def replace(self, **changes: Any) -> Settings:
        return dataclasses.replace(self, **changes)

    @classmethod
    def from_toml(cls, path: str | Path) -> Settings:
        """Read `name = value` lines. Names left out keep their defaults."""
        values = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
        return cls(**values)


_ORDERED = (
    ("eyes_shut_below", "eyes_open_above"),
    ("microsleep_s", "sleep_s"),
    ("sleep_s", "unresponsive_s"),
    ("glances_total_s", "glances_window_s"),
    ("night_below", "day_above"),
)


def _check(setting: dataclasses.Field, value: object) -> None:
    if "range" in setting.metadata:
        low, high = setting.metadata["range"]
        if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
            raise ValueError(f"{setting.name} must be a number from {low} to {high}, not {value!r}")
    elif "choices" in setting.metadata:
        if value not in setting.metadata["choices"]:
            raise ValueError(
                f"{setting.name} must be {' or '.join(setting.metadata['choices'])}, not {value!r}"
            )
    elif not isinstance(value, str | Path | None):
        raise ValueError(f"{setting.name} must be the path of a model file, not {value!r}")
