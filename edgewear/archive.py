"""The container of saved models and bundles: a zip of plain data, with a format version and checksums."""

import hashlib
import io
import zipfile
import zlib
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from edgewear.errors import InputError
from edgewear.files import replacing

T = TypeVar("T")
INDEX = "index.json"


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
    """The members by name, once each has passed its checksum."""
    if not Path(path).is_file():
        raise InputError(f"{path}: no such {kind} file")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > most_bytes:
                raise InputError(f"{path}: unpacks to more than the {most_bytes >> 20} MB allowed a {kind}")
            index = msgspec.json.decode(archive.read(INDEX), type=Index)
            if index.kind != kind:
                raise InputError(f"{path}: is a {index.kind}, not a {kind}")
            if index.version > version:
                raise InputError(
                    f"{path}: has {kind} format {index.version}, and this edgewear reads up to {version}; "
                    "upgrade edgewear"
                )
            members = {name: archive.read(name) for name in index.sha256}
    except (zipfile.BadZipFile, zlib.error, msgspec.MsgspecError, KeyError, EOFError, RuntimeError) as error:
        raise InputError(f"{path}: is damaged, or not an edgewear {kind} ({error})") from error
    for name, data in members.items():
        if hashlib.sha256(data).hexdigest() != index.sha256[name]:
            raise InputError(f"{path}: is damaged: {name} does not match its checksum")
    return members


def pack_arrays(arrays: dict[str, np.ndarray]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)  # type: ignore[arg-type]
    return buffer.getvalue()


def unpack_arrays(data: bytes) -> dict[str, np.ndarray]:
    return dict(np.load(io.BytesIO(data), allow_pickle=False))
