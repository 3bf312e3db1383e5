"""What `cpsos dsm` adds to decoding and `DriverMonitor.process`, and how it scales.

python benchmarks/video.py [VIDEO]           the pipeline, and two workers against one; needs two idle cores
python benchmarks/video.py --hour [VIDEO]    memory over an hour of video; takes minutes, and needs ffmpeg

Without a VIDEO it makes the synthetic clip.
"""

import argparse
import csv
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pynq_cpsos.dsm.app import synthetic
from pynq_cpsos.dsm.monitor import DriverMonitor
from pynq_cpsos.video import VideoReader, VideoWriter, cv2

DSM = [str(Path(sys.executable).with_name("cpsos")), "dsm", "--backend", "cpu"]


def looped(video, seconds, path):
    with VideoReader(video) as frames:
        times = round(seconds / max(frame.time_s for frame in frames) + 0.5)
    loop = ["-stream_loop", str(times - 1), "-i", video, "-an", "-c", "copy", path]
    subprocess.run(["ffmpeg", "-v", "error", *loop], check=True)
    return path


def wall_seconds(*arguments):
    started = time.perf_counter()
    subprocess.run([*DSM, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - started


def stages_ms(video, monitor):
    """Each alone, on one thread: OpenCV's plain read, and `process`."""
    capture = cv2.VideoCapture(str(video), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    monitor.reset()
    decode = process = count = 0
    while True:
        started = time.perf_counter()
        batch = [image for found, image in (capture.read() for _ in range(8)) if found]
        decoded = time.perf_counter()
        if not batch:
            return 1e3 * decode / count, 1e3 * process / count
        for image in batch:
            monitor.process(image, count / capture.get(cv2.CAP_PROP_FPS))
            count += 1
        decode, process = decode + decoded - started, process + time.perf_counter() - decoded


def command_ms(video):
    """The command's own clock runs from its first frame to its last."""
    summary = subprocess.run([*DSM, video], check=True, capture_output=True, text=True).stdout
    return 1e3 / float(re.search(r"(\d+) frames/s", summary)[1])


def pipeline(video):
    with DriverMonitor(backend="cpu") as monitor:
        rounds = [(*stages_ms(video, monitor), command_ms(video)) for _ in range(3)]
    decode, process, command = map(min, zip(*rounds, strict=True))
    print(f"ms a frame: decoding {decode:.2f}, process {process:.2f}, cpsos dsm {command:.2f}")
    print(f"cpsos dsm / the slower stage: {command / max(decode, process):.2f}  (target: at most 1.3)")


def workers(video, folder):
    for name in ("clips", "stubs"):
        (folder / name).mkdir()
    with VideoReader(video) as frames, VideoWriter(folder / "stub.mp4", frames.fps) as stub:
        stub.write(next(iter(frames)).image)
    for number in range(8):
        shutil.copy(video, folder / "clips" / f"{number}{video.suffix}")
        shutil.copy(stub.path, folder / "stubs" / f"{number}.mp4")

    def run(name, jobs):
        return wall_seconds(folder / name, "--results", folder / "results", "--again", "--jobs", jobs)

    start_one, start_two, one, two = (run(name, jobs) for name in ("stubs", "clips") for jobs in (1, 2))
    with (folder / "results" / "summary.csv").open() as file:
        seconds = float(next(csv.DictReader(file))["seconds"])
    print(f"Eight clips of {seconds:.0f} s: one worker {one:.1f} s, two workers {two:.1f} s")
    print(f"Two workers / one: {one / two:.2f}  (target: at least 1.7)")
    print(f"  without the {start_one:.1f} s of start-up: {(one - start_one) / (two - start_two):.2f}")


def peak_megabytes(*arguments):
    process = subprocess.Popen([*DSM, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("cpsos dsm failed")
    return usage.ru_maxrss * 1024 / 1e6


def memory(video, folder):
    for minutes in (1, 60):
        long = looped(video, 60 * minutes, folder / f"{minutes}{video.suffix}")
        peak = peak_megabytes(long, "--events", folder / "events.csv", "--report", folder / "report.png")
        print(f"{minutes} min, with events and report: peak {peak:.0f} MB  (target: flat, under 400)")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("video", nargs="?", type=Path)
    parser.add_argument("--hour", action="store_true")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        video = arguments.video or synthetic.write_clip(folder / "synthetic.mp4")
        wall_seconds(video)  # fills the caches
        if arguments.hour:
            memory(video, folder)
        else:
            minute = looped(video, 58, folder / f"minute{video.suffix}")
            pipeline(minute)
            workers(minute, folder)


if __name__ == "__main__":
    main()
