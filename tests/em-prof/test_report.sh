#!/usr/bin/env bash
# The HTML report, in headless Chromium.
. tests/em-prof/setup.sh
need "${CHROMIUM:-chromium-headless-shell}"

# drive 'SCENARIO [OPTION]...' CALL [BROWSER_FLAG]...
drive() {
    local words
    read -ra words <<<"$1"
    em-prof report -o report.html "${words[0]}.emprof" "${words[@]:1}"
    harmless report.html
    same "$("$ROOT/tests/em-prof/browser.sh" report.html "$ROOT/tests/em-prof/drive_report.js" "${@:2}")" ok
}

sample many many.emprof 20000 1
sample many few.emprof 300 1
sample restless restless.emprof
check 'lists sort and filter, and lead to histograms, graphs and history' drive story 'testStory()'
check 'hostile names stay text' drive hostile 'testHostile()'
check 'a large report makes few elements, and reaches every method' drive many 'testMany(20000)'
check 'an empty profile says so' drive empty 'testEmpty()'
check 'a filtered report says so, and keeps the totals of the run' drive 'story --top 1' 'testFiltered()'
check 'the address and the keyboard lead everywhere' drive few 'testAddressAndKeys()'
check 'a graph opens on its hot loop, and a cut history says so' drive restless 'testRestless()'
sample faults faults.emprof
check 'time comes first, and findings lead to their methods' drive faults 'testTimed()'
check 'the layout holds at every width, and is legible' drive story 'testLooks(false)'
check 'the dark theme is legible' drive story 'testLooks(true)' --blink-settings=preferredColorScheme=0
finish
