# shellcheck shell=bash
# What em-run's tests share. Source it after tests/support/script.sh; cases then run in $scratch.
: "${scratch:?}"

settle=$BUILD/tests/em-run/settle.so
programs=$PWD/tests/em-run/programs
need "$BUILD/bin/em-run" "$settle" "$CLANG"
PATH=$BUILD/bin:$PATH
cd "$scratch" || exit

# bitcode NAME [FLAG]...: makes NAME.bc from a program of that folder.
bitcode() {
    "$CLANG" -O2 -Xclang -disable-llvm-passes "${@:2}" -emit-llvm -c "$programs/$1.c" -o "$1.bc"
}

# tiered OPTION... PROGRAM [ARG]...: em-run, with the functions of settle.c. Counts alone decide
# what is compiled, since the default policy goes by the speed of the machine.
tiered() {
    em-run --module "$settle" -l "$settle" --set threshold.entry=1000,threshold.site=10000 "$@"
}

# has FILE PATTERN: as with grep, a missing file gives status 2, which `fails` does not accept.
has() {
    [[ -e $1 ]] || { echo "there is no file $1" && return 2; }
    grep -qE -- "$2" "$1" || {
        head -n 25 "$1"
        echo "no line of $1 matches: $2"
        return 1
    }
}

# run FUNCTION: one case, named after it.
run() {
    check "${1//_/ }" "$1"
}
