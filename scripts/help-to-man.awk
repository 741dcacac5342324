# Turns a program's --help into a man page, so that the two cannot disagree.
# Usage: awk -v name=PROGRAM -v version=VERSION -f help-to-man.awk HELP
#
# A line such as "Options:" starts a section. Indented lines keep their layout, and the rest is
# filled. The first sentence of prose also serves as the summary.

function escaped(text) {
    gsub(/\\/, "\\\\e", text)
    gsub(/-/, "\\\\-", text)
    gsub(/'/, "\\\\(aq", text)
    return "\\&" text
}

function set_literal(wanted) {
    if (literal != wanted)
        body = body (wanted ? ".nf\n" : ".fi\n")
    literal = wanted
}

function section(title) {
    set_literal(0)
    body = body ".SH " toupper(current = title) "\n"
    gap = fresh = 1
}

function add(text) {
    body = body (gap && !fresh ? ".PP\n" : "") escaped(text) "\n"
    gap = fresh = 0
}

!NF { gap = 1; next }

/^[Uu]sage:/ {
    section("Synopsis")
    sub(/^[Uu]sage:/, "      ")
    if (!NF)
        next
}

/^[A-Z][A-Za-z ]*:$/ { section(substr($0, 1, length($0) - 1)); next }

/^ / {
    set_literal(1)
    sub(current == "Synopsis" ? "^       " : "^  ", "")
    add($0)
    next
}

{
    if (current == "Synopsis" || current == "")
        section("Description")
    if (summary !~ /[.:]( |$)/)
        summary = summary " " $0
    set_literal(0)
    add($0)
}

END {
    set_literal(0)
    sub(/[.:]( .*|$)/, "", summary)
    printf ".TH %s 1 \"\" \"libem %s\" \"User Commands\"\n", toupper(name), version
    printf ".SH NAME\n%s \\- %s\n%s", name, escaped(substr(summary, 2)), body
}
