"""HDF5 files, MATLAB's version 7.3 among them."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from edgewear.errors import InputError
from edgewear.readers.contents import Contents
from edgewear.readers.options import Request
from edgewear.readers.tree import DEEPEST, MATLAB_OBJECT, Array, plain, signals_in

_MOST_REFERENCES = 100_000


def read(request: Request) -> Contents:
    file = request.files.enter_context(h5py.File(request.path))
    return Contents(signals_in(_branch(file, 0), request))


def open_tree(path: Path) -> dict[str, Any]:
    """The file stays open until the tree is dropped."""
    tree = _branch(file := h5py.File(path), 0)
    if not tree and (objects := [name for name in file if "MATLAB_object_decode" in file[name].attrs]):
        raise InputError(f"{path}: {objects[0]} {MATLAB_OBJECT}")
    return tree


def _branch(group: h5py.Group, depth: int) -> dict[str, Any]:
    if depth > DEEPEST:
        raise InputError(f"{group.file.filename}: its groups nest deeper than the limit of {DEEPEST}")
    branch = {name: plain(value) for name, value in group.attrs.items()}
    for name in group:
        # Links are left alone: they repeat what is listed elsewhere, or lead to other files.
        if not name.startswith("#") and isinstance(group.get(name, getlink=True), h5py.HardLink):
            branch |= _nodes(name, group[name], depth + 1)
    if "block0_items" in branch:  # as pandas writes a table
        return {
            name: Array(node.data, {"columns": branch[name.replace("values", "items")].data})
            for name, node in branch.items()
            if name.endswith("_values")
        }
    return branch


def _nodes(name: str, node: Any, depth: int) -> dict[str, Any]:
    """What one entry adds to its branch."""
    if isinstance(node, h5py.Datatype) or {"MATLAB_empty", "MATLAB_object_decode"} & set(node.attrs):
        return {}
    if isinstance(node, h5py.Group):
        if len(node) and all(_is_references(f) and "MATLAB_class" not in f.attrs for f in node.values()):
            elements: dict[str, Any] = {}  # of a struct array, which is stored field by field
            for field, references in node.items():
                for i, target in enumerate(_targets(references), 1):
                    elements.setdefault(f"{name}({i})", {}).update(_nodes(field, target, depth + 1))
            return elements
        return {name: _branch(node, depth)}
    if node.attrs.get("MATLAB_class") in (b"char", "char"):
        return {name: ["".join(map(chr, row)) for row in np.atleast_2d(node[()].T)]}
    if _is_references(node):
        cells: dict[str, Any] = {}
        for i, target in enumerate(_targets(node), 1):
            cells |= _nodes(f"{name}({i})", target, depth + 1)
        is_text = all(isinstance(cell, list) for cell in cells.values())
        return {name: [text for cell in cells.values() for text in cell]} if is_text else cells
    return {name: Array(node, dict(node.attrs))}


def _is_references(node: Any) -> bool:
    return isinstance(node, h5py.Dataset) and node.dtype.kind == "O" and h5py.check_ref_dtype(node.dtype)


def _targets(references: h5py.Dataset) -> list[Any]:
    file = references.file
    if references.size > _MOST_REFERENCES:
        raise InputError(f"{file.filename}: {references.name} has more than {_MOST_REFERENCES:,} elements")
    return [file[reference] for reference in np.ravel(references[()])]
