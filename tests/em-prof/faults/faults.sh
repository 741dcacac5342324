# shellcheck shell=bash
# Five programs, each slow for a reason of its own, for test_faults.sh and bench/faults.sh.

faults_folder=$(realpath "$(dirname "${BASH_SOURCE[0]}")")

# Each is the program, the kind of finding that should come first, and the method to blame.
# shellcheck disable=SC2034
faults=('chase hot walk' 'search hot find_customer' 'dispatch megamorphic draw_frame'
    'accessor not_inlined brightness' 'filtered blocked checksum')

# profile_fault PROGRAM broken|fixed FILE [EM_RUN_OPTION]...
profile_fault() {
    local flags=() settings=()
    [[ $2 == broken ]] || flags=(-DFIXED)
    [[ "$1 $2" != 'filtered broken' ]] || settings=(--set 'tier.filter=-name=check*')
    [[ -e $1-$2.bc ]] || "${CLANG:-clang-19}" -O2 -gline-tables-only -Xclang -disable-llvm-passes \
        -emit-llvm -c "${flags[@]}" -o "$1-$2.bc" "$faults_folder/$1.c"
    em-run --no-code-cache "${settings[@]}" "${@:4}" --save "$3" "$1-$2.bc" >/dev/null
}
