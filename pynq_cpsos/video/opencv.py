"""The one import of OpenCV."""

import os
from pathlib import Path

from pynq_cpsos.errors import InputError, UnavailableError

# FFmpeg and OpenCV print their own account of a bad file, beside the error that we raise for it.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")

try:
    import cv2
except ImportError as error:
    remedy = (
        "Install its system libraries with `sudo apt-get install libgl1 libglib2.0-0`"
        if ".so" in str(error)
        else 'Install it with `pip install "opencv-python<4.12"`'
    )
    raise UnavailableError(f"OpenCV cannot be loaded ({error}). {remedy}.") from error

__all__ = ["cv2", "opencv_name"]


def opencv_name(path: Path) -> str:
    """Absolute, or FFmpeg takes `12:` in `12:30.mp4` for a protocol. OpenCV crashes on what is not UTF-8."""
    name = str(path.absolute())
    try:
        name.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"The name {os.fsencode(name)!r} is not valid UTF-8. Rename it.") from error
    return name
