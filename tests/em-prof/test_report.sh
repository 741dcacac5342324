#!/usr/bin/env bash
# The HTML report, in headless Chromium.
. tests/em-prof/setup.sh
need "${CHROMIUM:-chromium-headless-shell}"

# drive SCENARIO CALL
drive() {
    em-prof report -o report.html "$1.emprof"
    harmless report.html
    same "$("$ROOT/tests/em-prof/browser.sh" report.html "$ROOT/tests/em-prof/drive_report.js" "$2")" ok
}

sample many many.emprof 20000 1
check 'lists sort and filter, and lead to histograms, graphs and history' drive story 'testStory()'
check 'hostile names stay text' drive hostile 'testHostile()'
check 'a large report makes few elements, and reaches every method' drive many 'testMany(20000)'
check 'an empty profile says so' drive empty 'testEmpty()'
finish
