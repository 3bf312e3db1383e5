"""Whether a video file is all there. OpenCV takes the end of a cut-off file for the end of the film."""

from pathlib import Path
from typing import BinaryIO

_MAX_CHUNKS = 1 << 18  # a fragmented MP4 has a few for each second


def is_cut_short(path: Path) -> bool:
    """Compare the length that the container declares with the file's. Bare streams declare none."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(128)
        if head[4:8] == b"ftyp":
            return _mp4_end(file, size) > size
        if head.startswith(b"GIF8"):
            file.seek(max(size - 64, 0))
            return b"\0;" not in file.read()  # the trailer
    if head.startswith(b"RIFF") and head[4:8] != b"\xff" * 4:  # all ones: written to a pipe
        return 8 + int.from_bytes(head[4:8], "little") > size
    return head.startswith(b"\x1a\x45\xdf\xa3") and _matroska_end(head) > size


def ends_blank(path: Path) -> bool:
    """As a file does that was given its full size first, and then not filled."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 4096, 0))
        return not any(file.read())


def _mp4_end(file: BinaryIO, size: int) -> int:
    """Where the last box of film ends. Dash cameras append data of their own, which need not be boxes."""
    start = 0
    for _ in range(_MAX_CHUNKS):
        file.seek(start)
        header = file.read(16)
        length = int.from_bytes(header[:4], "big")
        if length == 1:
            length = int.from_bytes(header[8:], "big")
        if length < 8:
            break
        start += length
        if start >= size:
            return start if header[4:8] in (b"mdat", b"moov", b"moof") else size
    return size


def _matroska_end(head: bytes) -> int:
    """A segment's length starts with as many zero bits as it has further bytes. All ones is 'unknown'."""
    rest = head.partition(b"\x18\x53\x80\x67")[2]
    if not rest:
        return 0
    width = 9 - rest[0].bit_length()
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(rest[:width], "big") & unknown
    return 0 if length == unknown else len(head) - len(rest) + width + length
