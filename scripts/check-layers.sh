#!/usr/bin/env bash
# Checks that the source under the current folder depends one way, and prints what does not. Given a
# build folder, it follows the symbols that objects use as well as the headers that files include.
#
# The top folders have the order below. Inside any folder, the parts may have any order, but no
# circle. A part is a subfolder, or a source file together with the header of the same name. The
# manager knows the collectors only through the headers below, which include none of their others.
# Each field of the manager is written by one file, but lifecycle.c and fork.c set them up.
set -euo pipefail

layers='include base observe collectors em jit_iface tools examples bench tests'
interface='^collectors/(collector|bare|windows|divergence|snapshot|snapshot_sum|access/access|saved/records|saved/section)[.]h$'
read -ra checked <<<"${layers% bench tests}"
mapfile -t files < <(find "${checked[@]}" -name '*.[ch]' 2>/dev/null | sort)

# Each of these two prints lines of "USER USED WHY". <em/...> is a public header, and "em/..." one of
# the manager's.
includes() {
    awk -F'"' '/^ *# *include *"/ {
        folder = FILENAME; sub("[^/]*$", "", folder)
        print FILENAME, ($2 ~ "/" ? "" : folder) $2, "#include"
    }' "${files[@]}"
}

calls() {
    local file
    for file in "${files[@]}"; do
        [[ $file != *.c || ! -f $1/obj/${file%c}o ]] || nm -g -P "$1/obj/${file%c}o" | sed "s|^|$file |"
    done | awk '
        # A program is linked alone, and the C library comes before what it puts in the way.
        function program(file) { return match(file, "^(tools|examples)/[^/]*") ? substr(file, 1, RLENGTH) : "" }
        $3 == "U" { user[++count] = $1; used[count] = $2 }
        $3 ~ /[BDRT]/ && (program($1) ? $2 !~ /^(main|__)/ : $2 ~ /^emi?_/) { home[program($1), $2] = $1 }
        END {
            for (i = 1; i <= count; i++) {
                own = program(user[i])
                if ((own, used[i]) in home)
                    print user[i], home[own, used[i]], used[i]
                else if (("", used[i]) in home)
                    print user[i], home["", used[i]], used[i]
            }
        }'
}

# Prints each field of the manager, or of a part of it, that several files write.
shared_fields() {
    local field='(\w+->)*(manager|emi_manager_of\(\w+\))->\K\w+((->|\.)\w+)?'
    [[ -d em ]] || return 0
    { grep -roPH --include='*.c' \
        "(\+\+|--|\b[DL]L_(APPEND|PREPEND|DELETE|CONCAT)2?\()$field|$field(?=(\[.*\])?(\+\+|--| [-+|&]?=( |$)))" em || :; } |
        sed -E '/^em.(lifecycle|fork)[.]c:/d' | sort -u | awk -F: '$2 in writer { print $1 " uses manager->" $2 " as its own, and so does " writer[$2]; bad = 1 }
            { writer[$2] = $1 } END { exit bad }'
}

shared_fields
{
    includes
    [[ ! ${1-} ]] || calls "$1"
} | awk -v layers="$layers" -v interface="$interface" '
    function refuse(rule) { print $1 " uses " $2 " (" $3 "), but " rule; bad = 1 }

    # Prints each circle that the search closes, with one reason for each step.
    function search(part, depth,    targets, count, i, from) {
        place[part] = depth
        path[depth] = part
        count = split(uses[part], targets)
        for (i = 1; i <= count; i++) {
            if (!(targets[i] in place))
                search(targets[i], depth + 1)
            else if (place[targets[i]]) {
                print "a circle:"
                for (from = place[targets[i]]; from <= depth; from++)
                    print "    " why[path[from], from < depth ? path[from + 1] : targets[i]]
                bad = 1
            }
        }
        place[part] = 0
    }

    BEGIN { for (i = split(layers, names); i; i--) rank[names[i]] = i }
    {
        split(substr($1, 1, length($1) - 2), user, "/")
        split(substr($2, 1, length($2) - 2), used, "/")
        outside = user[1] != used[1]
        if (used[1] == ".." || rank[used[1]] > rank[user[1]])
            refuse("that is above it")
        else if ($2 ~ "^jit_iface/llvm/" && user[1] == "jit_iface" && user[2] != "llvm")
            refuse("the core needs no LLVM")
        else if ($3 == "#include" && used[1] == "collectors" && $2 !~ interface &&
                 (user[1] == "em" || $1 ~ interface))
            refuse("the manager must not see that")
        else if (outside && $3 !~ /^em_/ && used[1] in rank &&
                 (user[1] == "examples" || user[1] == "tools" && used[1] != "base"))
            refuse("that is private")

        folder = ""
        for (i = 1; i in user && user[i] == used[i]; i++)
            folder = folder user[i] "/"
        if (outside || !(i in user) || !(i in used) || (folder user[i], folder used[i]) in why)
            next
        uses[folder user[i]] = uses[folder user[i]] " " folder used[i]
        why[folder user[i], folder used[i]] = $1 " uses " $2 " (" $3 ")"
        users[++count] = folder user[i]
    }
    END {
        for (i = 1; i <= count; i++)
            if (!(users[i] in place))
                search(users[i], 1)
        exit bad
    }'
