# shellcheck shell=bash
# What test scripts share. They run from the root of the source tree, and begin with
#
#     . tests/support/script.sh
#
# then call `check` for each case and `finish` last. $scratch is a folder that is removed at exit.
set -uo pipefail

: "${BUILD:=$PWD/build}" "${CC:=cc}" "${CXX:=c++}" "${CLANG:=clang-19}"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"; ((!failed)) || exit 1' EXIT
export XDG_CACHE_HOME=$scratch/cache # em-run keeps code there
passed=0 failed=0 skipped=0

# A sanitizer writes to files, which `check` reads. Its report then fails the case even if it comes
# from a child, or from a program that is meant to fail, and its notices stay out of the output.
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:log_path=$scratch/.sanitizer
export TSAN_OPTIONS=${TSAN_OPTIONS:-}:log_path=$scratch/.sanitizer
export UBSAN_OPTIONS=${UBSAN_OPTIONS:-}:log_path=$scratch/.sanitizer
# em-run exits without joining its threads, and scripts start too many programs to wait a second for each.
TSAN_OPTIONS+=:report_thread_leaks=0:atexit_sleep_ms=0:suppressions=$PWD/tests/support/thread.supp

# need PROGRAM_OR_PATH...: skips the whole script unless each is there.
need() {
    local each
    for each; do
        [[ $each == */* && -e $each ]] || command -v "$each" >/dev/null || {
            echo "skipped: $each is missing"
            exit 77
        }
    done
}

# unsanitized REASON [address|thread]: skips the case in a sanitized build, or in that one.
unsanitized() {
    [[ ! ${SAN:-} || $SAN != "${2:-$SAN}" ]] || {
        echo "$1"
        exit 77
    }
}

# note_failure STATUS COMMAND: the shell drops the status of $(...) in an argument, and of <(...), so
# a subshell of a case reports its failure through a file.
note_failure() {
    ((BASH_SUBSHELL == case_depth)) ||
        echo "${BASH_SOURCE[1]}:${BASH_LINENO[0]}: status $1 from: $2" >>"$scratch/.failures"
}

note_sanitizer_reports() {
    local log
    for log in "$scratch"/.sanitizer.*; do
        [[ -e $log ]] || continue
        ! grep -qE 'ERROR|FATAL|SUMMARY|CHECK failed|runtime error' "$log" || cat "$log" >>"$scratch/.failures"
        rm "$log"
    done
}

# check NAME COMMAND...: one case. The command runs in a subshell under `set -e`, and its output is
# shown only if it fails. A failure inside $(...) or <(...) fails the case too, so `same "$(program)"`
# also checks the program's status; write `$(grep ... || :)` where finding nothing is right.
# Status 77 skips the case, with the last line of output as the reason.
check() {
    local output status case_depth=$((BASH_SUBSHELL + 1))
    : >"$scratch/.failures"
    output=$(
        set -eE
        trap 'note_failure $? "$BASH_COMMAND"' ERR
        "${2:?a case needs a command}" "${@:3}" 2>&1
    )
    status=$?
    ((status != 77)) || : >"$scratch/.failures"
    note_sanitizer_reports
    [[ ! -s $scratch/.failures ]] || status=1
    case $status in
    0) passed=$((passed + 1)) ;;
    77) skipped=$((skipped + 1)) && echo "skipped: $1: $(tail -n 1 <<<"${output//skipped: }")" ;;
    *)
        failed=$((failed + 1))
        echo "FAILED: $1"
        tail -n 30 <<<"$output"
        head -n 60 "$scratch/.failures"
        ;;
    esac
}

# same GOT WANTED
same() {
    [[ $1 == "$2" ]] || {
        printf 'got:    %s\nwanted: %s\n' "$1" "$2"
        return 1
    }
}

# exits STATUS COMMAND...
exits() {
    local status=0
    "${@:2}" || status=$?
    ((status == $1)) || {
        echo "status $status, and not $1, from: ${*:2}" >>"$scratch/.failures"
        return 1
    }
}

# fails COMMAND...: `set -e` takes no notice of `! COMMAND`, which would also accept a crash, a
# missing program, or a file that grep cannot read.
fails() {
    exits 1 "$@"
}

finish() {
    echo "$passed passed, $failed failed, $skipped skipped"
    exit $((failed > 0))
}
