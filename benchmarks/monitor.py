"""DriverMonitor.process beside MediaPipe's face mesh and the usual dlib loop, on one core.

    python benchmarks/monitor.py [VIDEO...]

With no video it takes the 640x480 in-car clips of the test data, or else the synthetic demo clip. MediaPipe
needs another OpenCV than ours, so uv runs this same file in an environment of its own, taking turns with us.
Times are CPU time over all threads, without decoding; MediaPipe is handed ready RGB frames.
"""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2

MEDIAPIPE = "mediapipe==0.10.21"
ROUNDS = 3
DATA = Path(os.environ.get("CPSOS_TEST_DATA") or Path(__file__).resolve().parents[2] / "shared")
DATA = DATA / "data" if (DATA / "data").is_dir() else DATA


def seconds_a_frame(video, process, rgb=False, frames=600):
    capture = cv2.VideoCapture(str(video), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    times = []
    for _ in itertools.takewhile(lambda _: capture.grab(), range(frames)):
        image, time_s = capture.retrieve()[1], capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        image = cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if rgb else image
        started = time.process_time()
        process(image, time_s)
        times.append(time.process_time() - started)
    if not times:
        sys.exit(f"{video} has no frame that can be read.")
    return statistics.mean(times)


def serve_mediapipe():
    """Answer each line, a video's path, with its time."""
    import mediapipe

    with mediapipe.solutions.face_mesh.FaceMesh(max_num_faces=1, refine_landmarks=False) as mesh:
        for line in sys.stdin:
            print(
                seconds_a_frame(line.rstrip("\n"), lambda image, _: mesh.process(image), rgb=True), flush=True
            )


def dlib_loop():
    import dlib

    from pynq_cpsos.ert.formats import find_model

    detect, predict = dlib.get_frontal_face_detector(), dlib.shape_predictor(str(find_model(None)))

    def process(image, _):
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        return [[(point.x, point.y) for point in predict(grey, box).parts()] for box in detect(grey)]

    return process


def compare(videos):
    from pynq_cpsos import DriverMonitor
    from pynq_cpsos.display import Records

    uv = [sys.executable, "-m", "uv", "run", "--quiet", "--isolated", "--no-project", "--with", MEDIAPIPE]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    table, loop = Records(), dlib_loop()
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen([*uv, "python", __file__, "--mediapipe"], stderr=log, **pipes) as peer,
        DriverMonitor(backend="cpu") as monitor,
    ):

        def mediapipe(video):
            print(video, file=peer.stdin, flush=True)
            if not (answer := peer.stdout.readline()):
                log.seek(0)
                sys.exit(f"{MEDIAPIPE} did not run:\n{log.read()}")
            return float(answer)

        def ours(video):
            monitor.reset()
            return seconds_a_frame(video, monitor.process)

        for video in videos:
            rounds = [(ours(video), mediapipe(video)) for _ in range(ROUNDS)]
            mine, theirs = map(min, zip(*rounds, strict=True))
            usual = seconds_a_frame(video, loop, frames=40)
            table.append(
                {
                    "clip": Path(video).name,
                    f"ours, {monitor.detector} (ms)": 1e3 * mine,
                    "MediaPipe (ms)": 1e3 * theirs,
                    "ratio (target 2)": theirs / mine,
                    "dlib loop (ms)": 1e3 * usual,
                    "ratio (target 24)": usual / mine,
                }
            )
    print(table)


def main():
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    cv2.setNumThreads(1)
    if sys.argv[1:] == ["--mediapipe"]:
        return serve_mediapipe()
    if (DATA / "models").is_dir():
        os.environ.setdefault("CPSOS_MODELS", str(DATA / "models"))
    from pynq_cpsos.dsm.app.synthetic import write_clip

    with tempfile.TemporaryDirectory() as folder:
        videos = sys.argv[1:] or sorted(DATA.glob("yawns/clips/*.avi"))
        return compare(videos or [write_clip(Path(folder) / "synthetic.mp4")])


if __name__ == "__main__":
    main()
