"""The container of models, bundles and engines: a zip of plain data, with a format version and checksums."""

import hashlib
import io
import zipfile
import zlib
from pathlib import Path

import msgspec
import numpy as np

from edgewear.errors import InputError
from edgewear.output.files import replacing

INDEX = "index.json"
# What zipfile raises depends on which byte is wrong.
DAMAGE = (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError, ValueError, OSError, MemoryError)


class Index(msgspec.Struct):
    kind: str
    version: int
    sha256: dict[str, str]


def write(path: str | Path, kind: str, version: int, members: dict[str, bytes]) -> None:
    index = Index(kind, version, {name: hashlib.sha256(data).hexdigest() for name, data in members.items()})
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, data in {INDEX: msgspec.json.encode(index), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)  # undated, so repeatable


def read(path: str | Path, kind: str, version: int, most_bytes: int) -> dict[str, bytes]:
    """The members by name, once each has passed its checksum. Every failure is an InputError."""
    too_large = InputError(f"{path}: is too large: a {kind} may hold {most_bytes >> 20} MB, unpacked")
    try:
        if not Path(path).is_file():
            raise InputError(f"{path}: no such {kind} file")
        if Path(path).stat().st_size > most_bytes:
            raise too_large
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > most_bytes:
                raise too_large
            index = msgspec.json.decode(_unpack(archive, INDEX), type=Index)
            if index.kind != kind:
                raise InputError(f"{path}: is a {index.kind}, not a {kind}")
            if index.version > version:
                raise InputError(
                    f"{path}: has the newer {kind} format {index.version}, and this edgewear reads up to "
                    f"version {version}; upgrade edgewear"
                )
            members = {name: _unpack(archive, name) for name in index.sha256}
    except PermissionError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    except (*DAMAGE, msgspec.MsgspecError) as error:
        raise InputError(f"{path}: is damaged, cut short, or not an edgewear {kind} ({error})") from error
    for name, data in members.items():
        if hashlib.sha256(data).hexdigest() != index.sha256[name]:
            raise InputError(f"{path}: is damaged or was altered: {name} does not match its checksum")
    return members


def _unpack(archive: zipfile.ZipFile, name: str) -> bytes:
    """Unpack no more than the stated size, which zipfile ensures only for a sized read of these methods."""
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is packed by an unknown method")
    with archive.open(member) as file:
        return file.read(member.file_size)


def pack_array(array: np.ndarray) -> tuple[str, tuple[int, ...], bytes]:
    """An `enc_hook` for msgspec. State files hold arrays in this form."""
    return array.dtype.str, array.shape, array.tobytes()


def unpack_array(_: type, packed: tuple[str, list[int], bytes]) -> np.ndarray:
    """The `dec_hook` that undoes `pack_array`."""
    dtype, shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape).copy()


def pack_arrays(arrays: dict[str, np.ndarray]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)  # type: ignore[arg-type]
    return buffer.getvalue()


def unpack_arrays(data: bytes) -> dict[str, np.ndarray]:
    """Raises ValueError for anything but what `pack_arrays` writes."""
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False) as arrays:
            if arrays.zip and sum(member.file_size for member in arrays.zip.infolist()) > len(data):
                raise ValueError("they are packed twice")  # which would get round the limit on size
            return {name: np.asarray(array) for name, array in arrays.items()}
    except DAMAGE as error:
        raise ValueError(f"unreadable arrays: {error}") from error
