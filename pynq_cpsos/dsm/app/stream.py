"""One line of JSON for each frame, for other programs."""

from __future__ import annotations

import dataclasses
import json
from typing import TextIO

from pynq_cpsos.dsm.state import DriverState, Event

VERSION = 1


class JsonLines:
    """A camera's lines go out at once. A file's are one frame late, so that the last can carry the events
    that the end of the file cuts off."""

    def __init__(self, file: TextIO, live: bool, landmarks: bool = False) -> None:
        self._file, self._live, self._landmarks = file, live, landmarks
        self._held: DriverState | None = None

    def add(self, state: DriverState) -> None:
        due, self._held = (state, None) if self._live else (self._held, state)
        if due is not None:
            self._write(due)

    def finish(self, cut_off: tuple[Event, ...]) -> None:
        if self._held is not None:
            self._write(dataclasses.replace(self._held, events=self._held.events + cut_off))

    def _write(self, state: DriverState) -> None:
        self._file.write(json.dumps({"version": VERSION, **state.as_dict(self._landmarks)}) + "\n")
        self._file.flush()
