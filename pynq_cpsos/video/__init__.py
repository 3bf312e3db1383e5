"""Pictures in and out: stills, video files and cameras, and the package's one import of OpenCV."""

from pynq_cpsos.video.opencv import cv2
from pynq_cpsos.video.reader import VIDEO_SUFFIXES, Frame, VideoReader, camera_number
from pynq_cpsos.video.stills import IMAGE_SUFFIXES, read_image, read_intensity, write_image
from pynq_cpsos.video.writer import VideoWriter, check_video_output

__all__ = [
    "IMAGE_SUFFIXES",
    "VIDEO_SUFFIXES",
    "Frame",
    "VideoReader",
    "VideoWriter",
    "camera_number",
    "check_video_output",
    "cv2",
    "read_image",
    "read_intensity",
    "write_image",
]
