"""LandmarkOverlay beside dlib.shape_predictor, on one thread: agreement, speed, loading and a cold start.

Faces come from the videos given, or else from the outside test data, or else are synthetic.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import dlib
import numpy as np

from pynq_cpsos import LandmarkOverlay
from pynq_cpsos.bench import side_by_side
from pynq_cpsos.display import Records
from pynq_cpsos.ert.formats import find_model
from pynq_cpsos.ert.synthetic import synthetic_faces
from pynq_cpsos.video import VideoReader, cv2

SHARED = Path(os.environ.get("CPSOS_TEST_DATA") or Path(__file__).resolve().parents[2] / "shared")
FRAMES_A_CLIP = 100
SHRINK = 3  # for the detector, which would otherwise take most of the run

FIRST_LANDMARKS = """
import numpy as np
from pynq_cpsos import LandmarkOverlay
LandmarkOverlay(backend="cpu").predict(np.zeros((99, 99), np.uint8), (9, 9, 90, 90))
"""


def video_faces(videos):
    detector = dlib.get_frontal_face_detector()
    for path in videos:
        with VideoReader(path, threads=1) as video:
            for _, (_, _, frame) in zip(range(FRAMES_A_CLIP), video, strict=False):
                grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
                for box in detector(grey[::SHRINK, ::SHRINK].copy())[:1]:
                    yield (
                        grey,
                        tuple(SHRINK * edge for edge in (box.left(), box.top(), box.right(), box.bottom())),
                    )


def row(name, seconds, peer_seconds, target):
    ratio = peer_seconds / seconds
    return {
        "": name,
        "ours_ms": 1e3 * seconds,
        "dlib_ms": 1e3 * peer_seconds,
        "ratio": ratio,
        "target": target,
    }


def main():
    cv2.setNumThreads(1)
    videos = sys.argv[1:] or sorted(SHARED.glob("**/dsm/*.mp4"))
    faces = list(video_faces(videos))
    print(f"{len(faces)} faces from {len(videos)} videos" if faces else "400 synthetic faces")
    if not faces:
        drawn = synthetic_faces(400)
        faces = list(zip(drawn.images, map(tuple, drawn.boxes.astype(int).tolist()), strict=True))
    path = str(find_model(None))
    peer = dlib.shape_predictor(path)
    ours = {precision: LandmarkOverlay(path, "cpu", precision) for precision in ("float32", "int8")}

    shapes = [peer(image, dlib.rectangle(*box)) for image, box in faces]
    expected = np.array([[(point.x, point.y) for point in shape.parts()] for shape in shapes])
    exact, small = (np.array([overlay.predict(*face) for face in faces]) for overlay in ours.values())
    eyes = np.linalg.norm(expected[:, 36] - expected[:, 45], axis=1)
    errors = np.linalg.norm(small - expected, axis=2).mean(axis=1) / eyes
    same = np.all(np.rint(exact) == expected, axis=(1, 2))
    print(f"float32: dlib's rounded points on {same.mean():.2%} of faces (target 99%)")
    print(f"int8: {errors.mean():.2%} of the eye-corner distance from dlib's points (target 1.5%)\n")

    # dlib gets ready rectangles, and is spared turning its result into an array.
    table = Records()
    shuffled = [faces[k] for k in np.random.default_rng(0).permutation(len(faces))]
    for order, some in (("in order", faces), ("shuffled", shuffled)):
        ready = [(image, dlib.rectangle(*box)) for image, box in some]
        calls = {
            name: lambda o=overlay, some=some: [o.predict(*face) for face in some]
            for name, overlay in ours.items()
        }
        times = side_by_side(
            {"dlib": lambda ready=ready: [peer(*face) for face in ready], **calls}, seconds=3
        )
        for name, target in (("float32", 3.5), ("int8", 5)):
            table.append(
                row(f"{name}, a face, {order}", times[name] / len(some), times["dlib"] / len(some), target)
            )
    times = side_by_side(
        {"dlib": lambda: dlib.shape_predictor(path), "ours": lambda: LandmarkOverlay(path, "cpu")}, 2
    )
    table.append(row("opening a cached model", times["ours"], times["dlib"], 10))
    print(table)

    starts = {code: [] for code in ("import numba", FIRST_LANDMARKS)}
    for code in [*starts] * 5:
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", code], check=True)
        starts[code].append(time.perf_counter() - began)
    floor, first = map(min, starts.values())
    print(f"\nFirst landmarks in a new process take {first / floor:.2f} times `import numba` (at most 3)")


if __name__ == "__main__":
    main()
