"""The database file: a zip of NumPy arrays, one of which holds a JSON header. Nothing is pickled."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..files import PathLike, check_outputs, replacing

FORMAT = "pynq-cpsos genome database"
VERSION = 1
MAX_FILE_BYTES = 2 << 30

_HEADER = "genome_database"
# A zip starts with a 30-byte record and then its first member's name, so even a cut file is recognised.
_SIGNATURE, _SIGNATURE_AT = _HEADER.encode(), 30


def is_database(path: PathLike) -> bool:
    try:
        with Path(path).open("rb") as file:
            return file.read(_SIGNATURE_AT + len(_SIGNATURE))[_SIGNATURE_AT:] == _SIGNATURE
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def check_target(path: PathLike) -> None:
    """`train -o *.fa` names a genome as the output, so only a database may be replaced."""
    check_outputs([path])
    if Path(path).is_file() and Path(path).stat().st_size and not is_database(path):
        raise InputError(f"{path} exists and is not a genome database. Choose another name, or remove it.")


def write(path: PathLike, header: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
    check_target(path)
    text = json.dumps({"format": FORMAT, "version": VERSION, **header})
    members: dict[str, Any] = {_HEADER: np.frombuffer(text.encode(), np.uint8), **arrays}
    content = io.BytesIO()  # a zip that meets a full disk complains again when it is collected
    np.savez(content, **members)
    with replacing(path) as scratch:
        scratch.write_bytes(content.getbuffer())


def read(path: PathLike) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    if not is_database(path):
        raise InputError(f"{path} is not a genome database. Make one with `cpsos genome train`.")
    try:
        with Path(path).open("rb") as file, np.load(file, allow_pickle=False) as members:
            header = json.loads(members[_HEADER].tobytes())
            if header["version"] != VERSION:
                raise InputError(
                    f"{path} is a version {header['version']} database, and this package reads version "
                    f"{VERSION}. Update the package, or train the database again."
                )
            if sum(member.file_size for member in members.zip.infolist()) > MAX_FILE_BYTES:
                raise ValueError(f"it unpacks to over {MAX_FILE_BYTES >> 30} GiB")
            return header, {name: members[name] for name in members.files if name != _HEADER}
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        OSError,
        EOFError,
        KeyError,
        TypeError,
        ValueError,
        MemoryError,
        RuntimeError,
    ) as error:
        raise damaged(path, error) from error


def damaged(path: PathLike, cause: Exception) -> InputError:
    return InputError(f"{path} is cut short or damaged ({cause}). Copy it again, or train it again.")
