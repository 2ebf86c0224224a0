import dataclasses
import io
import json
import zipfile

import numpy as np
import pytest

from edgewear.bundle import MOST_BYTES, VERSION, load_bundle
from edgewear.errors import InputError
from edgewear.output import archive


def members(path):
    return archive.read(path, "bundle", VERSION, MOST_BYTES)


def test_a_bundle_cut_short_anywhere_is_refused(bundle, tmp_path):
    data = bundle.read_bytes()
    for length in np.linspace(0, len(data) - 1, 40, dtype=int):
        (tmp_path / "short").write_bytes(data[:length])
        with pytest.raises(InputError, match="short: is damaged"):
            load_bundle(tmp_path / "short")


def test_a_changed_byte_is_refused_or_changes_nothing(bundle, tmp_path):
    data, random, original, refused = bundle.read_bytes(), np.random.default_rng(0), members(bundle), 0
    for place in [
        *range(60),
        *random.integers(len(data), size=100),
        *range(-330, 0),
    ]:  # headers are at the ends
        changed = bytearray(data)
        changed[place] ^= 1 << int(random.integers(8))
        (tmp_path / "changed").write_bytes(changed)
        try:
            assert members(tmp_path / "changed") == original
        except InputError:
            refused += 1
    assert refused > 200


def test_a_member_edited_with_a_zip_tool_is_refused(bundle, tmp_path):
    with zipfile.ZipFile(bundle) as source, zipfile.ZipFile(tmp_path / "edited", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b'"simulated":true', b'"simulated":false'))
    with pytest.raises(InputError, match=r"altered: spec\.json"):
        load_bundle(tmp_path / "edited")


def test_a_newer_format_is_refused(bundle, tmp_path):
    archive.write(tmp_path / "newer", "bundle", VERSION + 1, members(bundle))
    with pytest.raises(InputError, match=r"newer bundle format.*upgrade edgewear"):
        load_bundle(tmp_path / "newer")


def test_too_large_is_refused_packed_or_not(tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(MOST_BYTES + 1)
    with pytest.raises(InputError, match="too large"):
        load_bundle(tmp_path / "large")
    archive.write(tmp_path / "packed", "bundle", VERSION, {"zeros": bytes(2 << 20)})
    with pytest.raises(InputError, match="too large"):
        archive.read(tmp_path / "packed", "bundle", VERSION, 1 << 20)


def packed(save, **arrays):
    buffer = io.BytesIO()
    save(buffer, **arrays)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "change",
    [
        {"spec.json": b"{}"},
        {"release.json": b"[" * 10_000},
        {"selftest.npz": b"not arrays"},
        {"selftest.npz": packed(np.savez, inputs=np.array([{}]), readings=np.ones(1))},  # a pickle
        {"selftest.npz": packed(np.savez, inputs=np.ones((0, 3), "f4"), readings=np.ones(0, "f4"))},
        {
            "selftest.npz": packed(
                np.savez_compressed, inputs=np.ones((999, 999), "f4"), readings=np.ones(1, "f4")
            )
        },
    ],
)
def test_wrong_content_with_right_checksums_is_refused(bundle, tmp_path, change):
    archive.write(tmp_path / "wrong", "bundle", VERSION, members(bundle) | change)
    with pytest.raises(InputError, match="wrong: is damaged"):
        load_bundle(tmp_path / "wrong")


def test_other_files_are_named_for_what_they_are(model_file, tmp_path):
    with pytest.raises(InputError, match="is a model, not a bundle"):
        load_bundle(model_file)
    with pytest.raises(InputError, match="no such bundle"):
        load_bundle(tmp_path)


def test_id_follows_the_network(loaded):
    assert dataclasses.replace(loaded, onnx=loaded.onnx + b" ").id != loaded.id


def test_inspect(edgewear, bundle, loaded):
    text = edgewear("inspect", bundle).stdout
    limit, shift = f"{loaded.spec.limit_um:.0f} um", f"{loaded.release.int8.mean:.2f} um on average"
    for words in (loaded.id, *loaded.spec.sensing.channels, limit, shift, "Scores", "sim1", "not for real"):
        assert words in text
    facts = json.loads(edgewear("inspect", bundle, "--json").stdout)
    assert facts["release"]["int8"]["mean"] == loaded.release.int8.mean
