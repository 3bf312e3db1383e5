"""Short synthetic clips, cut from the demo's."""

import itertools
from functools import cache

import cv2
import numpy as np

from pynq_cpsos.dsm.app import synthetic

FPS = synthetic.FPS


@cache
def _frame(number):
    return next(itertools.islice(synthetic.frames(), number, None)).image


def awake():
    return _frame(0).copy()


def asleep():
    return _frame(72).copy()


def blinking():
    """The demo's first two seconds, with its first blink at frames 35 to 39."""
    return [frame.image for frame in itertools.islice(synthetic.frames(), 2 * FPS)]


def dimmed(image, seed=0):
    noise = np.random.default_rng(seed).standard_normal(image.shape, np.float32)
    return cv2.addWeighted(image, 0.2, noise, 3, 0, dtype=cv2.CV_8U)


def cabin(left=None, right=None):
    """Two seats, each empty or holding a picture at a scale: (picture, scale)."""
    canvas = np.full((480, 960, 3), 90, np.uint8)
    for x, seat in ((0, left), (480, right)):
        if seat:
            person = cv2.resize(
                seat[0][:, 80:560], None, fx=seat[1], fy=seat[1], interpolation=cv2.INTER_AREA
            )
            canvas[: len(person), x : x + len(person)] = person
    return canvas


def held(*script):
    """Frames for (seconds, picture) pairs."""
    return [picture for seconds, picture in script for _ in range(round(seconds * FPS))]


def run(monitor, images):
    """The states, and the kinds of all events."""
    monitor.reset()
    states = [monitor.process(image, number / FPS) for number, image in enumerate(images)]
    events = [*(event for state in states for event in state.events), *monitor.finish()]
    return states, [event.kind for event in events]
