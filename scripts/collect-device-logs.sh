#!/usr/bin/env bash
# Gathers CANN's logs and the state of the NPUs into one folder.
set -euo pipefail

usage() {
    cat <<'USAGE'
Usage: collect-device-logs.sh --output DIR [OPTION...]

Waits for CANN's device logs to arrive and stop growing, then gathers them in DIR:
  logs/           the host and device logs, laid out as under the log root
  npu-smi.txt     what `npu-smi info` says, or why it says nothing
  collected.txt   what was found, and whether it may be incomplete

  --output DIR       where to put them
  --device N         only this device's logs, by the N of CANN's device-N [default: all]
  --pid PID          only this process's logs [default: all]
  --log-root DIR     where CANN writes [default: $ASCEND_PROCESS_LOG_PATH,
                     else $ASCEND_WORK_PATH/log, else ~/ascend/log]
  --log-wait S       wait at most S seconds for device logs [default: 5]
  --smi-timeout S    give npu-smi S seconds [default: 10]
  -h, --help         print this

Finding no log is not an error: at CANN's default log level a healthy run may write none.
USAGE
}

refuse() {
    echo "collect-device-logs.sh: $*; see --help" >&2
    exit 2
}

# number FLAG VALUE LEAST
number() {
    if [[ ! $2 =~ ^[0-9]{1,9}$ ]] || ((10#$2 < $3)); then
        refuse "$1 takes a whole number, $3 or more, not '$2'"
    fi
    echo $((10#$2))
}

root=${ASCEND_WORK_PATH:+$ASCEND_WORK_PATH/log}
root=${ASCEND_PROCESS_LOG_PATH:-${root:-${HOME:-}/ascend/log}}
output='' device='*' pid='*' log_wait=5 smi_timeout=10
while (($#)); do
    case $1 in
    -h | --help) usage && exit ;;
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
    --output) output=${2:-} ;;
    --log-root) root=${2:-} ;;
    --device) device=$(number "$1" "${2:-}" 0) ;;
    --pid) pid=$(number "$1" "${2:-}" 1) ;;
    --log-wait) log_wait=$(number "$1" "${2:-}" 0) ;;
    --smi-timeout) smi_timeout=$(number "$1" "${2:-}" 1) ;;
    *) refuse "unknown argument '$1'" ;;
    esac
    [[ -n ${2:-} ]] || refuse "$1 needs a value"
    shift 2
done
[[ -n $output ]] || refuse "--output is required"
[[ -d $root && -r $root ]] || refuse "cannot read the log root $root; name it with --log-root"
# Only an earlier collection's files are replaced.
if [[ ! -f $output/collected.txt || $(<"$output/collected.txt") != 'found '*' device log file(s) in '* ]]; then
    for name in collected.txt npu-smi.txt; do
        [[ ! -s $output/$name ]] || refuse "$output/$name is in the way; name another folder with --output"
    done
fi
mkdir -p -- "$output/logs" || refuse "cannot create $output; name another with --output"
output=$(realpath -- "$output")
cd -- "$(realpath -- "$root")"

note() {
    echo "$*" >>"$output/collected.txt"
    echo "collect-device-logs.sh: $*" >&2 || true
}

# Each log is KIND/plog/plog-PID_STAMP.log or KIND/device-N/device-PID_STAMP.log, for KIND in debug,
# run and security.
list_logs() {
    shopt -s nullglob
    # shellcheck disable=SC2206 # $pid and $device may be wildcards
    host_logs=(*/plog/plog-${pid}_*.log) device_logs=(*/device-$device/device-${pid}_*.log)
}

# Succeeds once there are device logs that have not changed for a second.
await_device_logs() {
    local tick quiet=0 before='' now
    for ((tick = 0; tick < log_wait * 10; tick++)); do
        list_logs
        if ((${#device_logs[@]})); then
            # CANN may rotate a file away meanwhile.
            now=$(stat -c '%s %n' -- "${device_logs[@]}" 2>&1) || true
            if [[ $now != "$before" ]]; then
                before=$now quiet=0
            elif ((++quiet == 9)); then
                return 0
            fi
        fi
        sleep 0.1
    done
    return 1
}

settled=yes
await_device_logs || settled=no
list_logs
: >"$output/collected.txt"
note "found ${#host_logs[@]} host and ${#device_logs[@]} device log file(s) in $PWD"
if ((${#device_logs[@]} == 0)); then
    note "no device log arrived within $log_wait s; raise --log-wait, or set ASCEND_GLOBAL_LOG_LEVEL=1 and run again"
elif [[ $settled == no ]]; then
    note "the device logs had not settled after $log_wait s and may be incomplete; raise --log-wait"
fi

status=0
if [[ ! $output/logs -ef . ]] && ((${#host_logs[@]} + ${#device_logs[@]})); then
    # The copy of a read-only log, left by an earlier call, has to be replaced.
    cp --force --parents --preserve=timestamps -t "$output/logs" -- \
        ${host_logs[@]+"${host_logs[@]}"} ${device_logs[@]+"${device_logs[@]}"} || status=1
    ((status == 0)) || note "some logs could not be copied"
fi

smi=0 problem=''
timeout --kill-after 1 "$smi_timeout" npu-smi info </dev/null &>"$output/npu-smi.txt" || smi=$?
case $smi in
0) ;;
124 | 137) problem="npu-smi did not answer within $smi_timeout s" ;;
*) problem="npu-smi failed with status $smi" ;;
esac
command -v npu-smi >/dev/null || problem="npu-smi is not on PATH"
if [[ -n $problem ]]; then
    echo "$problem" >>"$output/npu-smi.txt"
    note "$problem"
fi
exit "$status"
