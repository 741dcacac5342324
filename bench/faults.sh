#!/usr/bin/env bash
# Whether em-prof summary names the fault in each of five programs, and what diff says once it is
# fixed, and of runs that are alike. Each verdict is from three runs a side.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/.."
. bench/support/rows.sh
. tests/em-prof/faults/faults.sh

BUILD=$(realpath "${BUILD:-build}")
PATH=$BUILD/bin:$PATH
[[ -x $BUILD/bin/em-prof && -x $BUILD/bin/em-run && $(type -P jq) ]] ||
    { echo 'skipped: it needs em-prof, em-run and jq' >&2 && exit 0; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

alarms=0
for fault in "${faults[@]}"; do
    read -r program kind method <<<"$fault"
    for run in 1 2 3; do
        profile_fault "$program" broken "old$run"
        profile_fault "$program" fixed "new$run"
        profile_fault "$program" fixed "again$run"
    done
    found=$(for run in old?; do em-prof summary --json "$run"; done |
        jq -s --arg wanted "$kind $method" 'map(.findings[0] | select("\(.kind) \(.method)" == $wanted)) | length')
    table_row 'em-prof summary' "$program: runs of 3 whose first finding is the fault" count "$found" \
        '' '' 'all' 'ours == 3'
    read -r old new verdict < <(em-prof diff --json old? --versus new? |
        jq -r '"\(.old_duration_ns) \(.new_duration_ns) \(.verdict)"')
    table_row 'em-prof diff' "$program, once fixed" ms "$new / 1e6" 'with its fault' "$old / 1e6" \
        'diff says faster' "\"$verdict\" == \"faster\""
    [[ $(em-prof diff --json new? --versus again? | jq -r .verdict) == noise ]] || alarms=$((alarms + 1))
done
table_row 'em-prof diff' "like runs called different, of ${#faults[@]}" count "$alarms"
