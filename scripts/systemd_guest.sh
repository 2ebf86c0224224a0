#!/usr/bin/env bash
# The steps of check_systemd.sh inside its virtual machine. They rewrite /etc, so they refuse to run elsewhere.
set -euo pipefail
grep -q systemd.unit=check.service /proc/cmdline || { echo "Run check_systemd.sh instead" >&2; exit 1; }
trap 'journalctl --unit edgewear --output cat --no-pager --lines 80' EXIT
PATH=/opt/edgewear/bin:$PATH

unit() { systemctl show edgewear --value --property "$1"; }
expect() { [ "$2" = "$3" ] && echo "ok: $1: $2" || { echo "FAILED: $1: $2, not $3"; exit 1; }; }
await() {
    for _ in $(seq 150); do [ "$("${@:3}")" = "$2" ] && break || sleep 2; done
    expect "$1" "$("${@:3}")" "$2"
}
estimate() { mosquitto_sub -t edgewear/v1/machines/mill/tools/sim1/wear -C 1 -W 5 | jq -r "$1"; }
play() { edgewear replay /check/data --broker mqtt://localhost --machine mill --tool sim1 --speed 0; }
logged() { journalctl --unit edgewear --no-pager | grep -c "$1"; }
passes=$(grep -c ^sim1, /check/data/passes.csv)

# The service must log in, with a password that only root can read. This script uses the open port.
mosquitto_passwd -c -b /etc/mosquitto/passwords edgewear for-this-check
chown mosquitto /etc/mosquitto/passwords
printf '%s\n' "per_listener_settings true" "listener 1883 127.0.0.1" "allow_anonymous true" \
    "listener 1884 127.0.0.1" "password_file /etc/mosquitto/passwords" >/etc/mosquitto/mosquitto.conf
echo "127.0.0.1 localhost" >/etc/hosts
systemctl restart mosquitto
install -D -m 644 /check/1.bundle /etc/edgewear/edgewear.bundle
echo for-this-check | install -m 600 /dev/stdin /etc/edgewear/password
cat >/etc/edgewear/edgewear.toml <<'TOML'
bundle = "edgewear.bundle"

[broker]
url = "mqtt://localhost:1884"
username = "edgewear"
password_file = "password"
TOML

edgewear-runtime --config /etc/edgewear/edgewear.toml --state-dir /var/lib/edgewear --check
edgewear systemd --install
# Only Arm needs the copy of onnxruntime that is loaded when cores are offline, but the sandbox must allow it.
install -D -m 644 /dev/stdin /etc/systemd/system/edgewear.service.d/cores.conf <<'UNIT'
[Service]
ExecStartPre=/opt/edgewear/bin/python -c "from edgewear.backends import onnx_runtime as r; r._load_for_one_core()"
UNIT
systemctl daemon-reload && systemctl enable --now edgewear
expect "started" "$(unit ActiveState)" active
expect "its own user" "$(unit User) $(stat -c %u "/proc/$(unit MainPID)")" "edgewear $(unit UID)"
[ "$(unit UID)" != 0 ]
systemd-analyze security edgewear --threshold=20 --no-pager | tail -1
play
await "passes served" "1 $passes" estimate '"\(.life) \(.pass)"'
sleep 40
expect "restarts after more than a watchdog period" "$(unit NRestarts)" 0
STATE_DIRECTORY=/var/lib/edgewear edgewear-runtime --health

kill -STOP "$(unit MainPID)"
await "restarts after a hang" 1 unit NRestarts
expect "watchdog kills" "$(logged "Watchdog timeout")" 1
await "started again" active unit ActiveState
play
await "the tool's lives are still counted" "2 $passes" estimate '"\(.life) \(.pass)"'

install -m 644 /check/2.bundle /etc/edgewear/edgewear.bundle
systemctl reload edgewear
play
await "model after a reload" "$(edgewear inspect /check/2.bundle --json | jq -r .model)" estimate .model
expect "restarts in all" "$(unit NRestarts)" 1
systemctl stop edgewear
expect "stopped" "$(unit Result)" success
echo "Passed"
