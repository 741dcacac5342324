// The panel of the chosen method.

const chunks = [...document.querySelectorAll("script[data-first]")];
let opened = {};

async function loadMethod(id) {
  const chunk = chunks.findLast(each => Number(each.dataset.first) <= id);
  if (opened.chunk !== chunk) {
    const bytes = Uint8Array.from(atob(chunk.textContent), letter => letter.charCodeAt(0));
    const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
    opened = {chunk, lines: new Response(stream).text().then(text => text.split("\n"))};
  }
  return JSON.parse((await opened.lines)[id - chunk.dataset.first]);
}

// Shows the first few `items` in `parent`, and gives a button that adds more.
function paged(parent, items, first, draw) {
  let shown = 0;
  const show = count => {
    parent.append(...items.slice(shown, shown += count).map(draw));
    button.textContent = `Show more (${countText(items.length - shown)})`;
    if (shown >= items.length && document.activeElement === button) byId("details").focus();
    button.hidden = shown >= items.length;
  };
  const button = html("button", {class: "link", onclick: () => show(100)});
  show(first);
  return [parent, button];
}

// Each column is [title, what to show of an item, class]. One that is blank throughout is left out.
function tablePart(heading, kind, items, first, columns) {
  if (!items.length) return [];
  columns = columns.filter(([, draw]) => items.some(draw));
  const head = html("tr", {}, columns.map(([title, , style = null]) => html("th", {class: style}, title)));
  const row = item => html("tr", {},
    columns.map(([, draw, style = null]) => html("td", {class: style}, draw(item))));
  return [html("h3", {}, heading), ...paged(html("table", {class: kind}, head), items, first, row)];
}

const timeIfAny = ns => ns && timeText(ns);
const baseName = path => path.slice(path.lastIndexOf("/") + 1);

function historyPart(method) {
  const cut = method.history_cut &&
    html("span", {class: "hint"}, "Only the first and last events were kept.");
  return tablePart(["History", cut], "history", method.history, 6, [
    ["At", event => timeText(event.at_ns), "number"],
    ["Event", event => tag(event.recompile ? "recompiled" : event.event, event.event)],
    ["Tier", event => String(event.tier), "number"],
    ["Site", event => event.site !== null && String(event.site), "number"],
    ["Queued", event => timeIfAny(event.waited_ns), "number"],
    ["Took", event => timeIfAny(event.compile_ns), "number"],
    ["Reason", event => event.reason]]);
}

function loopsPart(method) {
  const {key, count, line} = method.loops;
  const ran = [...key.keys()].filter(i => count[i]).sort((a, b) => count[b] - count[a]);
  return tablePart("Loops and side exits", "loops", ran, 3, [
    ["Count", i => MARKS[method.counts] + countText(count[i]), "number"],
    ["Site", i => String(key[i]), "number"],
    ["Place", i => line[i] && `${baseName(method.file ?? "")}:${line[i]}`],
    ["Source", i => method.source[line[i]], "name"]]);
}

function planPart(method) {
  return tablePart("Inlining, by the counts at its last compile", "plan", method.plan, 8, [
    ["Count", call => shortText(call.count), "number"],
    ["Decision", call => tag(call.decision + (call.guarded ? ", guarded" : ""),
                             call.decision === "inlined" ? "inlined" : "waiting")],
    ["Line", call => call.line && String(call.line), "number"],
    ["Callee", call => html("div", {style: `margin-left: ${Math.min(call.depth - 1, 10)}em`},
                            call.short ?? (call.callee || "(many or unknown targets)")), "name"]]);
}

function siteCard(site, mark, picked) {
  const bar = (text, count, guarded, exact) =>
    html("div", {class: guarded ? "value guarded" : "value"}, meter(count / site.total),
         html("span", {}, html("span", {class: "name"}, text),
              !exact && html("span", {class: "hint"}, ` (≈${shortText(count)} times)`)));
  return html("div", {class: picked ? "site picked" : "site"},
    html("p", {}, html("b", {}, `#${site.key} `),
         (site.name ?? site.kind) + " ", tag(site.class),
         html("span", {class: "hint"}, ` ${mark}${shortText(site.total)} events`)),
    site.source && html("p", {class: "name hint"}, site.source),
    site.values.map((each, i) =>
      bar(each.short ?? each.value, each.count, i < site.guards, each.low === each.high)),
    site.unknown && bar("(others)", site.unknown, false, true),
    site.notes.map(note => html("p", {class: "hint"}, note)));
}

function sitesPart(method, key) {
  const ran = method.sites.filter(site => site.total)
    .sort((a, b) => (b.key === key) - (a.key === key) || b.gain - a.gain || b.total - a.total);
  return ran.length ? [
    html("h3", {}, "Value sites", html("span", {class: "legend"},
      html("span", {}, html("i", {class: "compiled"}), "worth a guard"))),
    ...paged(html("div", {class: "sites"}), ran, 4,
             site => siteCard(site, MARKS[method.counts], site.key === key)),
  ] : [];
}

function edgesPart(method) {
  const {key, count} = method.edges, order = [...count.keys()].sort((a, b) => count[b] - count[a]);
  const row = i => html("div", {class: "value"}, meter(shareOf(count[i], count[order[0]])),
                        `edge ${key[i]}: ${MARKS[method.counts]}${countText(count[i])}`);
  return order.length ? [html("h3", {}, "Edges, against the busiest"),
                         ...paged(html("div", {}), order, 12, row)] : [];
}

// Adds to the panel itself, since a graph is fitted to its frame.
function appendFlow(panel, method) {
  const MOST = 1000, REPAIRED = 2, blocks = method.blocks.count.length, view = makeGraphView(method);
  const limits = [...[20, 60, 200].filter(limit => limit * 1.25 < blocks), Math.min(blocks, MOST)];
  const stroke = (style, meaning) =>
    html("span", {}, html("i", {class: "stroke", style: "--style: " + style}), meaning);
  panel.append(
    html("h3", {}, "Control flow",
      limits.length > 1 && html("select",
        {class: "hint", "aria-label": "Blocks to show",
         onchange: event => view.show(Number(event.target.value))},
        limits.map(limit => html("option", {value: limit}, limit < blocks
          ? `Hottest ${limit} of ${countText(blocks)} blocks` : `All ${blocks} blocks`))),
      html("span", {class: "tools"}, view.buttons)),
    view.frame,
    html("p", {class: "legend"},
      html("span", {}, "cold", html("i", {class: "heat"}), "hot"),
      html("span", {}, html("i", {class: "ring"}), "the hottest loop"),
      stroke("solid", "taken"), stroke("dashed", "not seen taken"),
      stroke("dotted", "through blocks that are not shown")),
    html("p", {class: "hint"}, method.edges.flags.some(flags => flags & REPAIRED) &&
      "Some counts were raised to make the flow add up, as when calls leave part way."));
  view.show(limits[0]);
}

// `key` is that of the value site to show first, if any.
function showDetails(method, key, facts) {
  const panel = byId("details"), mark = MARKS[method.counts];
  const line = method.blocks.line.find(each => each);
  const place = method.file ? method.file + (line ? ":" + line : "") : "";
  panel.replaceChildren(
    html("div", {}, html("h2", {class: "name"}, method.demangled ?? method.name),
         html("p", {class: "hint"}, [method.module, place, method.demangled && method.name]
           .filter(each => each).join("  ·  "))),
    html("dl", {class: "facts"}, factList([
      ...facts.time_ns
        ? [["Share of time", shareText(shareOf(method.time_ns, facts.time_ns))],
           ...method.times.map(each => ["In tier " + each.tier, "≈" + timeText(each.time_ns)])]
        : [["Share of work", shareText(shareOf(method.work, facts.work))]],
      ["Work", mark + (mark ? shortText : countText)(method.work)],
      ["Entries", mark + (mark ? shortText : countText)(method.entries)],
      ["Size", countText(method.size)], ["Tier", String(method.tier)]])),
    html("p", {class: "verdict"}, method.verdict),
    ...historyPart(method), ...loopsPart(method), ...planPart(method),
    ...sitesPart(method, key));
  if (method.blocks.count.length) appendFlow(panel, method);
  else panel.append(...edgesPart(method));
  panel.scrollTop = 0;
}
