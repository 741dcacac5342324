# shellcheck shell=bash disable=SC2034 # the scripts that source this use its variables
# Workloads for the programs of build.sh. Each takes native code about a second.

application_cases=(lua sqlite bzip2 bunzip2 zstd zstd-threads unzstd)

# choose_application CASE: sets `program` and `arguments`. The bitcode is $program.bc.
choose_application() {
    local folder=$BUILD/applications i
    case $1 in
    lua) program=lua arguments=(bench/applications/workload.lua 80) ;;
    sqlite) program=sqlite arguments=(-init /dev/null -bail :memory: ".read bench/applications/workload.sql") ;;
    bzip2) program=bzip2 arguments=(-c "$folder/text") ;;
    bunzip2) program=bzip2 arguments=(-dc "$folder"/text.bz2{,,}) ;;
    zstd) program=zstd arguments=(-c -13 --single-thread "$folder/text") ;;
    zstd-threads) program=zstd arguments=(-c -13 -T2 -B1M "$folder/text") ;;
    unzstd) # verifies the checksum of each copy, in place of writing a gigabyte
        program=zstd arguments=(--test)
        for ((i = 0; i < 64; i++)); do arguments+=("$folder/text.zst"); done
        ;;
    *) echo "$1 is not one of: ${application_cases[*]}" >&2 && return 2 ;;
    esac
    program=$folder/$program
}
