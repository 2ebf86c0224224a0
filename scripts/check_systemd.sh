#!/usr/bin/env bash
# Runs the installed unit under real systemd, in a virtual machine with no network: start, serve, hang, watchdog
# kill, restart, reload. systemd_guest.sh is the part that runs inside.
#
# Usage: scripts/check_systemd.sh [WORK_DIR]      A WORK_DIR keeps the Debian root for the next run.
# Needs: root on x86-64 Debian, qemu-system-x86, mmdebstrap, and edgewear[train] in $PYTHON.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-.venv/bin/python}
work=$(realpath -m "${1:-$(mktemp -d)}")
[ $# -gt 0 ] || trap 'rm -rf "$work"' EXIT
root=$work/root check=$work/root/check
mkdir -p "$work"

[ -d "$root" ] || mmdebstrap --quiet --variant=apt \
    --include=linux-image-cloud-amd64,systemd-sysv,udev,dbus,python3-venv,mosquitto,mosquitto-clients,jq \
    bookworm "$root"

echo "Installing the wheel"
rm -rf "$check" "$root/opt/edgewear"
"$python" -m pip wheel --quiet --no-deps --wheel-dir "$check/wheels" .
"$python" -m pip download --quiet --python-version 3.11 --only-binary :all: --dest "$check/wheels" \
    "$check"/wheels/edgewear-*.whl
chroot "$root" /usr/bin/env -i /bin/sh -ec '
    /usr/bin/python3 -m venv /opt/edgewear
    /opt/edgewear/bin/pip install --quiet --no-index /check/wheels/*.whl && rm -r /check/wheels'

echo "Making two bundles from simulated tools"
"$python" -m edgewear simulate "$check/data" --tools 3 --passes 10 --samples 2000
for seed in 1 2; do
    "$python" -m edgewear train "$check/data" --seed $seed -o "$check/$seed.model" >/dev/null
    "$python" -m edgewear export "$check/$seed.model" --int8 >/dev/null
done
cp scripts/systemd_guest.sh "$check/guest.sh"
cat >"$root/etc/systemd/system/check.service" <<'UNIT'
[Unit]
Requires=multi-user.target
After=multi-user.target
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
Type=oneshot
ExecStart=/bin/bash /check/guest.sh
StandardOutput=tty
TTYPath=/dev/ttyS0
UNIT

echo "Booting"
mke2fs -q -F -t ext4 -d "$root" "$work/disk.img" 3G
timeout 1800 qemu-system-x86_64 -cpu max -m 2G -nic none -nographic -no-reboot \
    -drive "file=$work/disk.img,format=raw,if=virtio" \
    -kernel "$root"/boot/vmlinuz-* -initrd "$root"/boot/initrd.img-* \
    -append "root=/dev/vda rw console=ttyS0 quiet panic=-1 systemd.unit=check.service systemd.mask=getty.target" \
    </dev/null | tee "$work/console.log"
rm "$work/disk.img"
grep -q "^Passed" "$work/console.log"
