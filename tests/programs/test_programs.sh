#!/usr/bin/env bash
# Runs each program here, or those named, natively and under em-run: as bitcode of -O0, of -O2 and of
# the front end alone, with and without --stress, and from the code cache. STRESS_SEED varies the
# stress. A sanitized em-run is slower, so it gets two forms, and one is sanitized itself.
. tests/support/script.sh
. tests/programs/compare.sh

declare -A forms=([O0]="-O0 -g" [O2]="-O2" [raw]="-O2 -Xclang -disable-llvm-passes")
if [[ ${SAN:-} ]]; then
    # The two checks that are left out need the sanitizer's C++ library in em-run.
    declare -A sanitizers=([address]="address,undefined -fno-sanitize=function,vptr" [thread]=thread)
    unset 'forms[O0]' 'forms[O2]'
    forms[sanitized]="-O1 -g -fsanitize=${sanitizers[$SAN]}"
fi

# bitcode SOURCE RESULT FLAGS
bitcode() {
    local flags
    read -ra flags <<<"$3"
    [[ $1 != *.cpp ]] || flags+=(-std=c++20)
    "$CLANG" -D_GNU_SOURCE "${flags[@]}" -emit-llvm -c "$1" -o "$2"
}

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

# The sanitizer sees into generated code, so its silence elsewhere means something.
reports_a_faulty_program() {
    bitcode tests/em-run/programs/faulty.c "$scratch/faulty.bc" "${forms[sanitized]}"
    ASAN_OPTIONS=exitcode=66 UBSAN_OPTIONS='' TSAN_OPTIONS='' \
        exits 66 "$BUILD/bin/em-run" "$scratch/faulty.bc" 2>"$scratch/report"
    grep -E 'Sanitizer: (heap-use-after-free|data race)' "$scratch/report"
}

[[ ! ${SAN:-} ]] || check "a faulty program is reported" reports_a_faulty_program
(($#)) || set -- tests/programs/*.c tests/programs/*.cpp
for source; do
    name=$scratch/${source##*/}
    mapfile -t libraries < <(sed -nE 's/.* link: ([^ ]+).*/-l\1/p' "$source")
    if [[ ${SAN:-} ]] && reason=$(grep -oP "no (sanitizer|$SAN sanitizer): \K.*?(?= \*/|$)" "$source"); then
        check "$source" unsanitized "$reason"
        continue
    fi
    for form in "${!forms[@]}"; do
        bitcode "$source" "$name.$form.bc" "${forms[$form]}" || exit
    done
    level=O0
    ! grep -q 'native: optimised' "$source" || level=O2
    [[ -e $name.$level.bc ]] || bitcode "$source" "$name.$level.bc" -$level || exit
    "$CLANG" -$level "$name.$level.bc" "${libraries[@]}" -lm -o "$name" || exit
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
