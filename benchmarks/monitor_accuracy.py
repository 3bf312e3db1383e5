"""The monitor's events against the labelled test clips, as filmed and under other conditions.

    python benchmarks/monitor_accuracy.py DATA [--detector D ...] [--condition C ...]

DATA holds dsm/, where every kind of event is labelled, and yawns/clips/, where only yawns are.
"""

from pathlib import Path

import click
import numpy as np

from pynq_cpsos import DriverMonitor
from pynq_cpsos.display import Records
from pynq_cpsos.dsm.scoring import Score, events_of, read_labels, score
from pynq_cpsos.dsm.settings import DETECTORS
from pynq_cpsos.dsm.state import EventKind
from pynq_cpsos.video import VIDEO_SUFFIXES, VideoReader, cv2


def night(image, noise):
    """30% of the brightness, with Gaussian noise of this deviation in each channel."""
    grain = np.empty(image.shape, np.int16)
    cv2.randn(grain.reshape(len(image), -1), 0, noise)
    return cv2.addWeighted(image, 0.3, grain, 1, 0, dtype=cv2.CV_8U)


def tilted(image):
    height, width = image.shape[:2]
    return cv2.warpAffine(image, cv2.getRotationMatrix2D((width / 2, height / 2), 20, 1), (width, height))


# What is done to each picture, and every how many frames one is kept.
CONDITIONS = {
    "filmed": (lambda image: image, 1),
    "night": (lambda image: night(image, 4), 1),
    "noisy-night": (lambda image: night(image, 8), 1),
    "grey": (lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), 1),
    "mirrored": (lambda image: cv2.flip(image, 1), 1),
    "half-size": (lambda image: cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), 1),
    "double-size": (lambda image: cv2.resize(image, None, fx=2, fy=2), 1),
    "tilted": (tilted, 1),
    "half-rate": (lambda image: image, 2),
}


def score_clip(monitor, video, kinds, condition):
    change, stride = CONDITIONS[condition]
    cv2.setRNGSeed(1)
    with VideoReader(video, threads=1) as frames:
        events = events_of(
            monitor, ((n, time_s, change(image)) for n, time_s, image in frames if n % stride == 0)
        )
    events = [e._replace(start_frame=e.start_frame * stride, end_frame=e.end_frame * stride) for e in events]
    return score(events, read_labels(video.with_suffix(".csv")), kinds)


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--detector", "detectors", type=click.Choice(DETECTORS), multiple=True, default=DETECTORS)
@click.option(
    "--condition",
    "conditions",
    type=click.Choice(list(CONDITIONS)),
    multiple=True,
    default=("filmed", "night"),
)
def main(data, detectors, conditions):
    cv2.setNumThreads(1)
    clips = [
        (video, kinds)
        for folder, kinds in (("dsm", tuple(EventKind)), ("yawns/clips", (EventKind.YAWN,)))
        for video in sorted((data / folder).iterdir())
        if video.suffix in VIDEO_SUFFIXES
    ]
    table = Records()
    for detector in detectors:
        with DriverMonitor(detector, "cpu") as monitor:
            for condition in conditions:
                scores = {video.stem: score_clip(monitor, video, kinds, condition) for video, kinds in clips}
                wrong = " ".join(name for name, each in scores.items() if each.missed or each.false)
                total = vars(sum(scores.values(), Score()))
                table.append(
                    {"detector": monitor.detector, "condition": condition, **total, "errors in": wrong}
                )
    print(table)


if __name__ == "__main__":
    main()
