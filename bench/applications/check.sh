#!/usr/bin/env bash
# Usage: check.sh [CASE]...
# Runs the workloads of cases.sh natively and under em-run, with and without --stress, and each of
# those again from the code cache. `make check-applications` builds what it needs. STRESS_SEED varies
# the stress.
. tests/support/script.sh
. tests/programs/compare.sh
. bench/applications/cases.sh

agrees_and_moves_up() {
    agrees_twice "$scratch/native" "$scratch/program.bc" -l z "$@"
    compiled ' tier=1' "$scratch/program.bc.err"
    restored "$scratch/program.bc.warm.err"
}

(($#)) || set -- "${application_cases[@]}"
for name; do
    choose_application "$name" || exit
    ln -sf "$(realpath "$program.bc")" "$scratch/program.bc"
    observe "$scratch/native" 120 "$program"
    check "$name runs natively" grep -aq 'status 0$' "$scratch/native.out"
    check "$name" agrees_and_moves_up
    check "$name --stress" agrees_and_moves_up --stress --set "stress.seed=${STRESS_SEED:-1}"
done
finish
