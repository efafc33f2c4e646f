#!/usr/bin/env bash
# Runs a command with an NPU to itself, and keeps all that is needed to see what happened.
set -euo pipefail

usage() {
    cat <<'USAGE'
Usage: onboard-run.sh [OPTION...] -- CMD...

Locks the devices, runs CMD with a log folder of its own, and leaves a bundle, however CMD ends:
  run.txt                  the command, its devices, its pid and its status
  stdout.txt, stderr.txt   its output, which is also passed on
  artifacts/               the files that appeared or changed under its --output-prefix,
                           or without one under outputs/
  logs/                    its ASCEND_PROCESS_LOG_PATH
  npu-smi.txt, collected.txt   from collect-device-logs.sh

  --device IDS       the devices to lock, numbered as CMD sees them: 0, 0-3 or 0,2
                     [default: CMD's own --device, else 0]
  --output DIR       the bundle, a new or empty folder [default: a new one under outputs/]
  --lock-dir DIR     where all users keep the locks [default: $SIMPLER_LOCK_PATH, else /tmp]
  --lock-timeout S   wait at most S seconds for the devices [default: 600]
  --log-wait S       wait at most S seconds for late device logs [default: 5]
  --smi-timeout S    give npu-smi S seconds [default: 10]
  -h, --help         print this

INT, TERM, HUP and QUIT are passed on to CMD and its children; a second INT kills them.
CMD cannot read from a terminal.
The exit status is CMD's, or 2 for a bad argument, or 75 if a device stayed locked.
USAGE
}

say() {
    echo "onboard-run.sh: $*" >&2 || true
}

refuse() {
    say "$*; see --help"
    exit 2
}

# number FLAG VALUE LEAST
number() {
    if [[ ! $2 =~ ^[0-9]{1,9}$ ]] || ((10#$2 < $3)); then
        refuse "$1 takes a whole number, $3 or more, not '$2'"
    fi
    echo $((10#$2))
}

# option_of FLAG CMD...: prints the last value that CMD is given for FLAG.
option_of() {
    local flag=$1 value=''
    while shift && (($#)); do
        case $1 in
        "$flag") value=${2:-} ;;
        "$flag"=*) value=${1#*=} ;;
        esac
    done
    printf %s "$value"
}

# Prints the ids of a list such as 0-3,6.
expand_ids() {
    local item='[0-9]{1,3}(-[0-9]{1,3})?' range
    [[ $1 =~ ^$item(,$item)*$ ]] || refuse "--device takes ids such as 0, 0-3 or 0,2, not '$1'"
    for range in ${1//,/ }; do
        ((10#${range%-*} <= 10#${range#*-})) || refuse "the --device range $range runs backwards"
        seq $((10#${range%-*})) $((10#${range#*-}))
    done
}

# Prints the logical id behind a user id. CANN reads its list up to the first item that is not a
# number, and sees no device at all unless the numbers ascend.
logical_id() {
    local list=${ASCEND_RT_VISIBLE_DEVICES:-} visible=() last=-1
    [[ -v ASCEND_RT_VISIBLE_DEVICES ]] || { echo "$1" && return; }
    local rest=$list,
    while [[ $rest =~ ^([0-9]{1,9}),(.*) ]]; do
        ((10#${BASH_REMATCH[1]} > last)) ||
            refuse "ASCEND_RT_VISIBLE_DEVICES='$list' does not ascend, so CANN sees no device"
        last=$((10#${BASH_REMATCH[1]})) rest=${BASH_REMATCH[2]}
        visible+=("$last")
    done
    (($1 < ${#visible[@]})) ||
        refuse "there is no device $1: ASCEND_RT_VISIBLE_DEVICES='$list' leaves ${#visible[@]}"
    echo "${visible[$1]}"
}

# A lock is a folder, since any user can open another's folder and nothing is ever written to it.
lock_device() {
    local lock=$lock_dir/simpler-npu-$1.lock fd
    (umask 022 && mkdir -p -- "$lock") || refuse "cannot create $lock; name another --lock-dir"
    exec {fd}<"$lock" || refuse "cannot open $lock; name another --lock-dir"
    locks+=("$fd")
    flock --nonblock "$fd" && return
    say "logical device $1 is in use; waiting up to $lock_timeout s for $lock"
    until flock --nonblock "$fd"; do
        if ((++lock_ticks > lock_timeout * 10)); then
            say "logical device $1 is still in use; try another --device, or raise --lock-timeout"
            exit 75
        fi
        sleep 0.1
    done
}

# unlock_device ID FD. Closing would not do: a process that CMD left behind may share the lock. If
# such a process has the device, the lock lasts until it gives that up.
unlock_device() {
    local private
    if exec {private}<"$private_locks/simpler-npu-$1.lock" && ! flock --nonblock "$private"; then
        say "logical device $1 stays locked for a process that the command left behind"
        (flock "$private" && flock --unlock "$2") </dev/null &>/dev/null &
    else
        flock --unlock "$2"
    fi
}

create_bundle() {
    if [[ -z $bundle ]]; then
        mkdir -p outputs && bundle=$(mktemp -d "outputs/onboard_$(date -u +%Y%m%d_%H%M%S)_XXXX")
    else
        mkdir -p -- "$bundle"
    fi || refuse "cannot create the bundle; name another folder with --output"
    bundle=$(realpath -- "$bundle")
    # This fails for the second of two runs that were given the same folder.
    mkdir -m 700 "$bundle/logs" || refuse "cannot use $bundle; name another folder with --output"
}

# Lists the time, size and path of each file that may be an artifact. Bundles hold none.
list_artifacts() {
    [[ -d $artifacts ]] || return 0
    (cd "$artifacts" && find . -type d \( -samefile "$bundle" -o -path './onboard_*_????' \) -prune \
        -o -type f -printf '%T@ %s %P\0') | sort -z
}

copy_new_artifacts() {
    mkdir -p "$bundle/artifacts"
    [[ -d $artifacts ]] || return 0
    list_artifacts | comm -z -13 "$bundle/.before" - | cut -z -d ' ' -f 3- |
        (cd "$artifacts" && xargs -0 -r cp --parents --reflink=auto -t "$bundle/artifacts" --)
}

# Copies a stream to a file as it passes. It must outlast the signals that end CMD, and its reader.
record() {
    trap '' INT TERM HUP QUIT PIPE
    exec tee -- "$1" 2>/dev/null
}

# shellcheck disable=SC2317,SC2329 # the traps call it
forward() {
    local signal=$1
    [[ $signal$signalled != INTINT ]] || signal=KILL
    signalled=$1 interrupted=yes
    # A stopped command would not act on the signal.
    [[ -z $pid ]] || { kill -s "$signal" -- "-$pid" && kill -s CONT -- "-$pid"; } 2>/dev/null || true
}

run_command() {
    local out err signal
    exec {out}> >(record "$bundle/stdout.txt")
    recorders=("$!")
    exec {err}> >(record "$bundle/stderr.txt" >&2)
    recorders+=("$!")
    [[ ! -t 0 ]] || exec </dev/null
    for signal in INT TERM HUP QUIT; do
        # shellcheck disable=SC2064 # the name is meant to expand now
        trap "forward $signal" "$signal"
    done

    # Job control gives CMD a process group, and keeps bash from making it ignore INT. CMD inherits
    # the locks, so the devices stay locked even if this script is killed.
    set -m
    (ASCEND_PROCESS_LOG_PATH=$bundle/logs SIMPLER_LOCK_PATH=$lock_dir SIMPLER_HELD_LOCK_PATH=$bundle/.locks \
        exec -- "$@") 1>&"$out" 2>&"$err" {out}>&- {err}>&- &
    local early=$signalled
    pid=$!
    set +m
    [[ -z $early ]] || kill -s "$early" -- "-$pid" || true
    exec {out}>&- {err}>&-
    echo "pid: $pid" >>"$bundle/run.txt"

    # A trapped signal ends a wait early.
    interrupted=yes
    while [[ -n $interrupted ]]; do
        interrupted='' status=0
        wait "$pid" 2>/dev/null || status=$?
    done
    pid=''
}

# A process that CMD left behind may hold its streams open, so this wait is bounded.
await_recorders() {
    local tick
    for ((tick = 0; tick < 20; tick++)); do
        kill -0 "${recorders[0]}" 2>/dev/null || kill -0 "${recorders[1]}" 2>/dev/null || return 0
        sleep 0.05
    done
}

ids='' bundle='' lock_dir=${SIMPLER_LOCK_PATH:-/tmp} lock_timeout=600
collect=("$(dirname "$(realpath "${BASH_SOURCE[0]}")")/collect-device-logs.sh")
while (($#)) && [[ $1 != -- ]]; do
    case $1 in
    -h | --help) usage && exit ;;
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
    --device) ids=${2:-} ;;
    --output) bundle=${2:-} ;;
    --lock-dir) lock_dir=${2:-} ;;
    --lock-timeout) lock_timeout=$(number "$1" "${2:-}" 0) ;;
    --log-wait) collect+=("$1" "$(number "$1" "${2:-}" 0)") ;;
    --smi-timeout) collect+=("$1" "$(number "$1" "${2:-}" 1)") ;;
    *) refuse "unknown argument '$1'; the command goes after --" ;;
    esac
    [[ ${2:---} != -- ]] || refuse "$1 needs a value"
    shift 2
done
(($# > 1)) || refuse "no command after --"
shift
command -v flock >/dev/null || refuse "flock is not on PATH; install util-linux"
[[ ! -e $bundle || -z $(ls -A -- "$bundle") ]] || refuse "--output $bundle is not an empty folder"

ids=${ids:-$(option_of --device "$@")}
# Every run locks in ascending order, so no two can wait for each other.
users=$(expand_ids "${ids:-0}" | sort -nu)
devices=()
for id in $users; do
    devices+=("$(logical_id "$id")")
done
artifacts=$(option_of --output-prefix "$@")
artifacts=$(realpath -m -- "${artifacts:-outputs}")

[[ -d $lock_dir ]] || (umask 022 && mkdir -p -- "$lock_dir" && chmod 1777 -- "$lock_dir") ||
    refuse "cannot create $lock_dir; name another --lock-dir"
locks=() lock_ticks=0
for id in "${devices[@]}"; do
    lock_device "$id"
done

create_bundle
# simpler locks a device itself. For those that are held here, it takes these locks instead.
# They are named after this boot, since CMD may start processes on hosts that share the bundle.
lock_dir=$(realpath -- "$lock_dir")
private_locks=$bundle/.locks/$(</proc/sys/kernel/random/boot_id)
for id in "${devices[@]}"; do
    mkdir -p "$private_locks/simpler-npu-$id.lock"
done
list_artifacts >"$bundle/.before" || say "some of $artifacts cannot be read"
cat >"$bundle/run.txt" <<RUN
command:$(printf ' %q' "$@")
folder: $PWD
logical devices: ${devices[*]}
started: $(date -u +%FT%TZ)
RUN
pid='' signalled=''
run_command "$@"

# From here on nothing may replace CMD's status, or cut the bundle short.
set +e
trap '' PIPE
printf 'ended: %s\nstatus: %s\n' "$(date -u +%FT%TZ)" "$status" >>"$bundle/run.txt"
await_recorders
copy_new_artifacts || say "some artifacts could not be copied from $artifacts"
rm "$bundle/.before"
# The folder is private, so the logs of every process and device in it belong to this run.
"${collect[@]}" --log-root "$bundle/logs" --output "$bundle" || say "the logs may be incomplete"
for index in "${!devices[@]}"; do
    unlock_device "${devices[index]}" "${locks[index]}"
done
rm -r "$bundle/.locks"
say "status $status; the bundle is $bundle"
exit "$status"
