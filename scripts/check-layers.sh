#!/usr/bin/env bash
# Checks that the folders of the current directory depend one way, and prints each line that does
# not. Given a build folder, it also checks the symbols that the core's objects use.
set -euo pipefail

layers=(include base observe collectors em jit_iface jit_iface/llvm)
users=(tools examples)
status=0

# refuse PATTERN FOLDER REASON
refuse() {
    [[ -d $2 ]] || return 0
    local hits
    hits=$(find "$2" -name '*.[ch]' ! -path "$2/llvm/*" -exec grep -HnE "^ *# *include *$1" {} + || :)
    [[ $hits ]] || return 0
    echo "$2 $3:"$'\n'"$hits"
    status=1
}

inside=$(IFS='|' && echo "${layers[*]}")
for i in "${!layers[@]}"; do
    above=$(IFS='|' && set -- "${layers[@]:i+1}" "${users[@]}" bench tests && echo "$*")
    # <em/...> is a public header, and "em/..." one of the manager's.
    refuse "\"($above|\.\.)/" "${layers[i]}" "includes from a folder above it"
done
refuse "\"(${inside/|base/}|bench|tests|\.\.)/" tools "may include only public headers and base/"
refuse "\"($inside|bench|tests|\.\.)/" examples "may include only public headers"

if [[ ${1-} ]]; then
    for i in "${!layers[@]}"; do
        for source in "${layers[i]}"/*.c; do
            [[ ! -f $1/obj/${source%.c}.o ]] || nm -g -P "$1/obj/${source%.c}.o" | sed "s|^|$i $source |"
        done
    done | awk '$4 == "U" {user[++n] = $0; next} {layer[$3] = $1; home[$3] = $2}
        END {
            for (i = 1; i <= n; i++) {
                split(user[i], use)
                if (use[3] in layer && layer[use[3]] > use[1]) {
                    print use[2] " uses " use[3] " of " home[use[3]] ", which is above it"
                    bad = 1
                }
            }
            exit bad
        }' || status=1
fi
exit $status
