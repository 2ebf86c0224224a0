#!/usr/bin/env bash
# Proves the Python steps of Dockerfile.jetson without a Jetson. Under qemu, aarch64 Python 3.10 installs the
# wheel with the image's pins (NumPy 1.26 among them) and runs `predict`, which must give this machine's results.
#
# Usage: scripts/check_aarch64.sh [WORK_DIR]      A WORK_DIR keeps the downloads for the next run.
# Needs: x86-64 Debian, qemu-user-static, mmdebstrap, micromamba, and edgewear[train] in $PYTHON.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-.venv/bin/python}
work=$(realpath -m "${1:-$(mktemp -d)}")
[ $# -gt 0 ] || trap 'rm -rf "$work"' EXIT
mkdir -p "$work"

[ -d "$work/root" ] || mmdebstrap --quiet --variant=extract --architectures=arm64 \
    --include=libc6,libstdc++6,libgomp1,zlib1g bookworm "$work/root"
[ -d "$work/python" ] || micromamba create --quiet --yes --prefix "$work/python" \
    --platform linux-aarch64 --channel conda-forge python=3.10 pip

# One core, so that nothing starts a worker: only this first process is emulated.
arm() {
    taskset --cpu-list 0 qemu-aarch64-static -L "$work/root" -E "LD_LIBRARY_PATH=$work/python/lib" \
        "$work/python/bin/python3.10" -I "$@"
}

echo "Installing the wheel"
rm -rf "$work/dist" "$work/data"
"$python" -m pip wheel --quiet --no-deps --wheel-dir "$work/dist" .
read -ra pins < <(sed -n '/AS jetpack6/,/^ENV/s/^ENV PINS="\(.*\)"/\1/p' Dockerfile.jetson)
install=(-m pip install --quiet --no-compile --only-binary :all: --root-user-action ignore)
arm "${install[@]}" --no-deps --force-reinstall "$work"/dist/edgewear-*.whl
arm "${install[@]}" "$work"/dist/edgewear-*.whl "${pins[@]}"
arm - <<'PYTHON'
import importlib.util, platform, sys
import cuda.bindings.runtime, edgewear_runtime.service
import numpy, onnxruntime

print(platform.machine(), "Python", platform.python_version(), "NumPy", numpy.__version__,
      "onnxruntime", onnxruntime.__version__)
assert (platform.machine(), sys.version_info[:2]) == ("aarch64", (3, 10))
assert numpy.__version__.startswith("1.26.") and not importlib.util.find_spec("torch")
PYTHON

"$python" -m edgewear simulate "$work/data" --tools 3 --passes 12 --samples 2000
for name in default resnet-cbam-bigru convlstm-att; do
    echo "Predicting with $name"
    epochs=$([ $name = default ] || echo --epochs=20)
    "$python" -m edgewear train "$work/data" --model $name ${epochs:+"$epochs"} -o "$work/$name.model" >/dev/null
    "$python" -m edgewear export "$work/$name.model" --int8 >/dev/null
    predict=(-m edgewear predict "$work/$name.bundle" "$work/data" --json)
    "$python" "${predict[@]}" >"$work/x86.jsonl"
    # A cache of its own, or it could take the features that x86 has just computed.
    XDG_CACHE_HOME=$(mktemp -d -p "$work/dist") arm "${predict[@]}" >"$work/arm.jsonl"
    "$python" - "$work/x86.jsonl" "$work/arm.jsonl" <<'PYTHON'
import json, sys

x86, arm = ([json.loads(line) for line in open(name)] for name in sys.argv[1:])
for key in ("tool", "pass", "state", "quality", "reasons", "model"):
    assert [each[key] for each in x86] == [each[key] for each in arm], f"{key} differs"
worst = max(abs(ours["wear_um"] - theirs["wear_um"]) for ours, theirs in zip(x86, arm))
print(f"  {len(arm)} estimates, at most {worst:.2f} um from those of x86")
assert worst <= 0.1
PYTHON
done
echo "Passed"
