"""MATLAB files. Version 7.3 is HDF5 inside; SciPy reads the rest."""

import struct
import zlib
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from edgewear.errors import InputError
from edgewear.readers import reading
from edgewear.readers.contents import Contents
from edgewear.readers.options import MOST_BYTES, Request
from edgewear.readers.tree import MATLAB_OBJECT, plain, signals_in

_COMPRESSED = 15  # the type of a data element


def read(request: Request) -> Contents:
    return Contents(signals_in(variables(request.path), request))


def structs(path: Path, *fields: str) -> dict[str, dict[str, float]]:
    """These scalar fields of each struct that has them all, by the struct's group name."""
    with reading(path, "MATLAB"):
        return {
            name: {field: float(plain(node[field])) for field in fields}
            for name, node in variables(path).items()
            if isinstance(node, dict) and node.keys() >= set(fields)
        }


def variables(path: Path) -> dict[str, Any]:
    """The file as a tree. The elements of a struct array or cell array `x` are `x(1)`, `x(2)`, ..."""
    with path.open("rb") as file:
        if file.read(10) == b"MATLAB 7.3" or (file.seek(512) and file.read(4) == b"\x89HDF"):
            from edgewear.readers.hdf5 import open_tree

            return open_tree(path)
    stat = path.stat()
    return _load(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@lru_cache(maxsize=1)  # one file may hold every pass of a data set
def _load(path: Path, size: int, *_changed: int) -> dict[str, Any]:
    import scipy.io

    if max(size, _unpacked_size(path)) > MOST_BYTES:
        raise InputError(
            f"{path}: is too large: it holds more than the limit of {MOST_BYTES >> 20} MB; "
            "save it with -v7.3, which is read a window at a time"
        )
    loaded = scipy.io.loadmat(path, simplify_cells=True)
    found = {name: value for name, value in loaded.items() if not name.startswith("__")}
    if found and all(isinstance(value, scipy.io.matlab.MatlabOpaque) for value in found.values()):
        raise InputError(f"{path}: its variable {MATLAB_OBJECT}")
    return _branch(found)


def _unpacked_size(path: Path) -> int:
    """Each compressed variable starts with its size, which SciPy does not tell before it has unpacked it."""
    size = 0
    with path.open("rb") as file:
        order = {b"IM": "<", b"MI": ">"}.get(file.read(128)[-2:])  # None in version 4, which packs nothing
        while order and len(tag := file.read(8)) == 8:
            kind, length = struct.unpack(f"{order}II", tag)
            end = file.tell() + length
            if kind == _COMPRESSED:
                _, length = struct.unpack(f"{order}II", zlib.decompressobj().decompress(file.read(1024), 8))
            size += length
            file.seek(end)
    return size


def _branch(fields: dict[str, Any]) -> dict[str, Any]:
    branch: dict[str, Any] = {}
    for name, value in fields.items():
        is_cells = isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object)
        if is_cells and any(isinstance(cell, dict) or np.size(cell) > 1 for cell in value):
            branch |= _branch({f"{name}({i})": cell for i, cell in enumerate(value, 1)})
        else:
            branch[name] = _branch(value) if isinstance(value, dict) else value
    return branch
