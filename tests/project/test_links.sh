#!/usr/bin/env bash
# Every relative link in the Markdown pages leads to a file, and to a heading if it names one.
. tests/support/script.sh

prose() {
    awk '/^ *```/ {code = !code; next} !code' "$1"
}

# As GitHub makes them.
anchors() {
    prose "$1" | sed -nE 's/^#+ +//p' | tr '[:upper:] ' '[:lower:]-' | tr -cd '[:alnum:]_\n-'
}

# shellcheck disable=SC2016 # the backquotes are Markdown's
links() {
    prose "$1" | sed 's/`[^`]*`//g' |
        { grep -oP '(\]\(|^\[[^]]+\]: +|(src|href)=")\K(?![a-z]+:)[^) "]+' || (($? == 1)); } | sort -u
}

resolves() {
    local link file status=0
    while read -r link; do
        file=$(dirname "$1")/${link%%#*}
        [[ $link != '#'* ]] || file=$1
        if [[ ! -e $file ]]; then
            echo "$link: no such file" && status=1
        elif [[ $link == *'#'* ]] && ! grep -qxF -- "${link#*#}" <(anchors "$file"); then
            echo "$link: no such heading" && status=1
        fi
    done < <(links "$1")
    return "$status"
}

notices_broken_links() {
    cd "$scratch"
    printf '# A, b\n[1](#a-b) [2](page.md#a-b) [3](#c) ![4](absent.png) [5](https://example.org)' >page.md
    same "$(fails resolves page.md)" $'#c: no such heading\nabsent.png: no such file'
}

shopt -s nullglob
for page in *.md docs/*.md examples/*/*.md; do
    check "links of $page" resolves "$page"
done
check "broken links are noticed" notices_broken_links
finish
