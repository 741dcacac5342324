# A model of the checks for which lcov 2 refuses a tracefile, for machines that have only lcov 1.16.
# It prints each broken rule, and ends with status 1 if there is any.

function refuse(why) {
    print path ": " why
    status = 1
}

# Functions that start on one line are one function. With no end, it lasts until the next one.
function check_function(first,    last, other, line, hit) {
    last = ends[first] ? ends[first] : 2 ^ 32
    if (!ends[first])
        for (other in ends)
            if (other + 0 > first && other - 1 < last)
                last = other - 1
    for (line in lines)
        hit = hit || (line + 0 >= first && line + 0 <= last && lines[line])
    if (!hit != !called[first])
        refuse("the function at " first " and its lines disagree on whether it ran")
}

BEGIN { FS = "[:,]" }

$1 == "SF" {
    path = substr($0, 4)
    if (path ~ /\/\.\.?\/|\/\// || seen[path]++)
        refuse("the path is untidy or repeated")
    delete lines
    delete taken
    delete starts
    delete ends
    delete called
}

$1 == "FN" {
    has_end = $0 ~ /^FN:[0-9]+,[0-9]+,/
    name = substr($0, length($1 $2) + 3 + (has_end ? length($3) + 1 : 0))
    if (name in starts)
        refuse(name " is there twice")
    starts[name] = $2
    ends[$2] = has_end ? $3 + 0 : 0
}

$1 == "FNDA" { called[starts[substr($0, length($1 $2) + 3)]] += $2 }
$1 == "BRDA" { taken[$2] += $5 }
$1 == "DA" { lines[$2] = $3 > 0 }

$1 == "end_of_record" {
    for (at in taken)
        if (!(at in lines) || !lines[at] != !taken[at])
            refuse("line " at " and its branches disagree on whether it ran")
    for (at in ends)
        check_function(at + 0)
}

END { exit status }
