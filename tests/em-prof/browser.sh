#!/usr/bin/env bash
# browser.sh REPORT SCRIPT CALL [FLAG]...: opens a report in headless Chromium, with SCRIPT added to the page,
# and prints what the JavaScript expression CALL gives or throws. $CHROMIUM names the browser.
set -euo pipefail

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
{
    cat "$1"
    echo '<script>'
    sed 's|</|<\\/|g' "$2" # or a string in it could end the element
    # The page is dumped once it has loaded, which waits for the frame, and the frame for the answer.
    cat <<END
const gate = document.body.appendChild(document.createElement("iframe"));
gate.hidden = true;
gate.contentDocument.open();
(async () => $3)().catch(error => "threw " + error.stack).then(answer => {
  document.documentElement.replaceChildren("answer: " + answer);
});
</script>
END
} >"$folder/page.html"

flags=(--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --user-data-dir="$folder/user" "--window-size=1400,900" "${@:4}")
[[ $EUID != 0 ]] || flags+=(--no-sandbox) # it does not start as root otherwise
"${CHROMIUM:-chromium-headless-shell}" "${flags[@]}" --dump-dom "file://$folder/page.html" 2>"$folder/log" |
    sed -n '/^<html[^>]*>answer: /,$ { s/^<html[^>]*>answer: //; s/<\/html>$//; p }'
