#!/usr/bin/env bash
# Runs each program here, or those named, natively and under em-run: as bitcode of -O0, of -O2 and of
# the front end alone, with and without --stress, and from the code cache. STRESS_SEED varies the
# stress.
. tests/support/script.sh
. tests/programs/compare.sh

declare -A forms=([O0]="-O0 -g" [O2]="-O2" [raw]="-O2 -Xclang -disable-llvm-passes")

# A program that waits for its compiles must have reached the optimising tier, and one that is about
# loops must have done so inside one.
agrees_and_moves_up() {
    "$compare" "$name" "$1" "${libraries[@]}"
    ! grep -q 'until(' "$source" || compiled ' tier=1' "$1.err"
    [[ $source != *loop* ]] || compiled ' osr' "$1.err"
}

# Two runs that hang or crash alike would agree.
ran_to_its_end() {
    fails grep -E 'status (124|126|127|132|135|136|137|139)$' <(tail -n 1 "$1.out")
}

(($#)) || set -- tests/programs/*.c tests/programs/*.cpp
for source; do
    name=$scratch/${source##*/}
    mapfile -t libraries < <(sed -nE 's/.* link: ([^ ]+).*/-l\1/p' "$source")
    for form in "${!forms[@]}"; do
        read -ra flags <<<"${forms[$form]}"
        [[ $source != *.cpp ]] || flags+=(-std=c++20)
        "$CLANG" -D_GNU_SOURCE "${flags[@]}" -emit-llvm -c "$source" -o "$name.$form.bc" || exit
    done
    native=("$name.O0.bc")
    ! grep -q 'native: optimised' "$source" || native=(-O2 "$name.O2.bc")
    "$CLANG" "${native[@]}" "${libraries[@]}" -lm -o "$name" || exit
    observe "$name" 120 "$name"
    check "$source runs natively" ran_to_its_end "$name"
    compare=agrees_twice
    ! grep -q 'saves: nothing' "$source" || compare=agrees
    for form in "${!forms[@]}"; do
        check "$source $form" agrees_and_moves_up "$name.$form.bc"
        check "$source $form --stress" "$compare" "$name" "$name.$form.bc" "${libraries[@]}" \
            --stress --set "stress.seed=${STRESS_SEED:-1}"
    done
done
finish
