#!/usr/bin/env bash
# Proves the Python steps of Dockerfile.jetson without a Jetson. Under qemu, aarch64 Python 3.10 installs the
# wheel with the image's pins (NumPy 1.26 among them) and runs `predict`, which must give this machine's results.
# It does so with 4 of 12 cores offline, as an AGX Orin ships, where a plain `import onnxruntime` aborts.
#
# Usage: scripts/check_aarch64.sh [WORK_DIR]      A WORK_DIR keeps the downloads for the next run.
# Needs: x86-64 Debian, qemu-user-static, mmdebstrap, micromamba, mosquitto, and edgewear[train] in $PYTHON.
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

# qemu shows these files in place of this machine's own.
cores_online() {
    local cpu=$work/root/sys/devices/system/cpu
    mkdir -p "$cpu" "$work/root/proc"
    echo 0-11 | tee "$cpu/present" >"$cpu/possible"
    echo 255 >"$cpu/kernel_max"
    echo "0-$(($1 - 1))" >"$cpu/online"
    for core in $(seq 0 $(($1 - 1))); do
        printf 'processor\t: %d\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\n' "$core"
        printf 'CPU variant\t: 0x0\nCPU part\t: 0xd42\nCPU revision\t: 1\n\n'
    done >"$work/root/proc/cpuinfo"
}

echo "Installing the wheel"
cores_online 12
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

cores_online 8
if (ulimit -c 0 && arm -c "import onnxruntime"; exit) 2>/dev/null; then
    echo "This onnxruntime survives offline cores by itself, so the cure is not put to the test" >&2
    exit 1
fi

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

echo "Checking the service"
port=$("$python" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
timeout 600 "$(PATH=$PATH:/usr/sbin command -v mosquitto)" -p "$port" 2>/dev/null &
arm -m edgewear_runtime --bundle "$work/default.bundle" --broker "mqtt://127.0.0.1:$port" \
    --state-dir "$work/dist/state" --check && checked=0 || checked=$?
kill $!
[ $checked = 0 ]
echo "Passed"
