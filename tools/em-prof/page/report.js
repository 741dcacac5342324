// The lists, and the details of the chosen method. Only the rows in view exist as elements.

const facts = data("facts");
const methods = data("methods")
  .map(([name, module, work, entries, tier, compile, setbacks, waiting], id) =>
    ({id, name, module, work, entries, tier, compile, setbacks, waiting}));
const sites = data("sites").map(site =>
  ({...site, id: site.method, name: methods[site.method].name, share: site.count / site.total}));

// Details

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
    button.hidden = shown >= items.length;
  };
  const button = html("button", {class: "more", onclick: () => show(100)});
  show(first);
  return [parent, button];
}

function historyPart(method) {
  const row = event => html("tr", {},
    html("td", {}, timeText(event.at_ns)),
    html("td", {}, tag(event.event)),
    html("td", {}, `tier ${event.tier}` + (event.site === null ? "" : `, site ${event.site}`)),
    html("td", {}, event.waited_ns && `queued ${timeText(event.waited_ns)}`),
    html("td", {}, event.compile_ns && `took ${timeText(event.compile_ns)}`),
    html("td", {class: "hint"}, event.reason));
  return method.history.length
    ? paged(html("table", {class: "history"}), method.history, 6, row) : [];
}

function siteCard(site, picked) {
  const bar = (text, count, guarded, note) =>
    html("div", {class: guarded ? "value guarded" : "value", title: `${text}: ${note}`},
         meter(count / site.total), html("span", {class: "name"}, text));
  return html("div", {class: picked ? "site picked" : "site"},
    html("p", {}, html("b", {}, `#${site.key} `),
         (site.name ?? site.kind) + " ", tag(site.class),
         html("span", {class: "hint"}, ` ${shortText(site.total)} events`)),
    site.values.map((each, i) => bar(each.value, each.count, i < site.guards,
                                     `${countText(each.low)} to ${countText(each.high)} times`)),
    site.unknown && bar("(others)", site.unknown, false, `${countText(site.unknown)} times`));
}

function sitesPart(method, key) {
  const ran = method.sites.filter(site => site.total)
    .sort((a, b) => (b.key === key) - (a.key === key) || b.gain - a.gain || b.total - a.total);
  return ran.length ? [
    html("h3", {}, "Value sites", html("span", {class: "legend hint"},
                                       html("i", {class: "compiled"}), "worth a guard")),
    paged(html("div", {class: "sites"}), ran, 4, site => siteCard(site, site.key === key)),
  ].flat() : [];
}

function flowPart(method) {
  const blocks = method.blocks.count.length, {key, count} = method.edges;
  if (!blocks) {
    const order = [...count.keys()].sort((a, b) => count[b] - count[a]);
    const row = i => html("div", {class: "value"}, meter(shareOf(count[i], count[order[0]])),
                          `edge ${key[i]}: ${countText(count[i])}`);
    return order.length ? [html("h3", {}, "Edges, against the busiest"),
                           ...paged(html("div", {}), order, 12, row)] : [];
  }
  const MOST = 1000, REPAIRED = 2, frame = html("div", {class: "graph"});
  const limits = [...[20, 60, 200].filter(limit => limit * 1.25 < blocks), Math.min(blocks, MOST)];
  const show = limit => frame.replaceChildren(drawGraph(method, limit));
  show(limits[0]);
  return [
    html("h3", {}, "Control flow",
      html("span", {class: "legend hint"}, "cold", html("i", {class: "heat"}), "hot"),
      limits.length > 1 && html("select",
        {"aria-label": "Blocks to show", onchange: event => show(Number(event.target.value))},
        limits.map(limit => html("option", {value: limit}, limit < blocks
          ? `Hottest ${limit} of ${countText(blocks)} blocks` : `All ${blocks} blocks`)))),
    frame,
    html("p", {class: "hint"}, method.edges.flags.some(flags => flags & REPAIRED) &&
      "Some counts were raised to make the flow add up, as when calls leave part way."),
  ];
}

let chosen = null;

async function choose(item) {
  chosen = item;
  drawRows();
  timeline.mark(item.id);
  const method = await loadMethod(item.id);
  if (chosen !== item) return;
  history.replaceState(null, "", "#" + item.id);
  const line = method.blocks.line.find(each => each);
  const place = method.file ? method.file + (line ? ":" + line : "") : "";
  byId("details").replaceChildren(
    html("div", {}, html("h2", {class: "name"}, method.name),
         html("p", {class: "hint"}, [method.module, place].filter(each => each).join("  ·  "))),
    html("dl", {class: "facts"}, factList([
      ["Share of work", shareText(shareOf(method.work, facts.work))],
      ["Work", countText(method.work)], ["Entries", countText(method.entries)],
      ["Size", countText(method.size)], ["Tier", String(method.tier)]])),
    html("p", {class: "verdict"}, method.verdict),
    ...historyPart(method), ...sitesPart(method, item.key), ...flowPart(method));
  byId("details").scrollTop = 0;
}

// Lists

const nameCell = (text, note) =>
  html("span", {class: "name", title: text}, text, note && html("span", {class: "hint"}, " " + note));
const number = (title, field, width, text) =>
  ({title, field, width, number: true, optional: true,
    draw: row => row[field] ? text(row[field]) : ""});

const views = {
  methods: {
    rows: methods, all: methods.length, field: "work", columns: [
      {title: "Method", field: "name", width: "1fr", draw: row => nameCell(row.name, row.module)},
      {title: "Share of work", field: "work", width: "116px",
       draw: row => meter(shareOf(row.work, facts.work), shareOf(row.work, methods[0].work))},
      number("Entries", "entries", "56px", shortText),
      {title: "Tier", field: "tier", width: "76px", number: true,
       draw: row => row.waiting ? tag(`${row.tier}, queued`, "waiting")
                                : tag(String(row.tier), row.tier ? "promoted" : "")},
      number("Compiling", "compile", "70px", timeText),
      number("Setbacks", "setbacks", "66px", countText),
    ].filter(column => !column.optional || methods.some(row => row[column.field])),
  },
  sites: {
    rows: sites, all: facts.sites, field: "gain", columns: [
      {title: "Site", field: "name", width: "1fr", draw: row => nameCell(row.name, "#" + row.key)},
      number("Gain", "gain", "46px", shortText),
      number("Events", "total", "52px", shortText),
      {title: "Class", field: "class", width: "92px", draw: row => tag(row.class)},
      {title: "Share", field: "share", width: "50px", number: true,
       draw: row => shareText(row.share)},
      {title: "Top value", field: "value", width: "0.8fr", draw: row => nameCell(row.value)}],
  },
};

const ROW = 26, TALLEST = 8e6; // browsers clip an element that is much taller
const list = byId("list");
let view = views.methods, visible = [];
const rowsInView = () => Math.max(Math.floor(list.clientHeight / ROW) - 1, 1);
const hiddenRows = () => Math.max(visible.length - rowsInView(), 0);
const scrollRange = () => Math.max(list.scrollHeight - list.clientHeight, 1);
const firstInView = () => Math.round(list.scrollTop / scrollRange() * hiddenRows());

function drawRows() {
  byId("list-extent").style.height = list.clientHeight + Math.min(hiddenRows() * ROW, TALLEST) + "px";
  const first = firstInView();
  byId("list-rows").replaceChildren(...visible.slice(first, first + rowsInView()).map(row =>
    html("div", {class: "row", role: "row", "aria-selected": row === chosen,
                 onclick: () => choose(row)},
         view.columns.map(column => html("div", {class: column.number ? "number" : null,
                                                 role: "gridcell"}, column.draw(row))))));
}

function filterRows() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(word => word);
  const textOf = row => row.text ??= `${row.name} ${row.module ?? row.value}`.toLowerCase();
  const rows = view.sorted ?? view.rows;
  visible = words.length ? rows.filter(row => words.every(word => textOf(row).includes(word))) : rows;
  byId("shown").textContent =
    (visible.length < view.all ? `${countText(visible.length)} of ` : "") + countText(view.all);
  list.scrollTop = 0;
  drawRows();
}

function sortBy(field) {
  view.ascending = field === view.field ? !view.ascending : typeof view.rows[0]?.[field] === "string";
  view.field = field;
  const sign = view.ascending ? 1 : -1;
  view.sorted =
    [...view.rows].sort((a, b) => a[field] < b[field] ? -sign : a[field] > b[field] ? sign : 0);
  showView(view);
}

function showView(wanted) {
  view = wanted;
  for (const name in views) byId(name + "-tab").ariaSelected = views[name] === view;
  list.style.setProperty("--columns", view.columns.map(column => column.width).join(" "));
  const direction = view.ascending ? "ascending" : "descending";
  byId("list-head").replaceChildren(...view.columns.map(column =>
    html("button", {class: column.number ? "number" : null, role: "columnheader",
                    "aria-sort": column.field === view.field ? direction : null,
                    onclick: () => sortBy(column.field)}, column.title)));
  filterRows();
}

function step(event) {
  const by = {ArrowDown: 1, ArrowUp: -1}[event.key];
  const place = visible.indexOf(chosen) + by, first = firstInView();
  if (!visible[place]) return;
  event.preventDefault();
  const wanted = Math.min(Math.max(first, place - rowsInView() + 1), place);
  if (wanted !== first) list.scrollTop = wanted / hiddenRows() * scrollRange();
  choose(visible[place]);
}

// Start

const timeline = makeTimeline(data("events"), facts.duration_ns, id => methods[id].name,
                              id => choose(methods[id]));
document.title = facts.title + " · em-prof";
byId("title").textContent = facts.title;
byId("facts").append(...factList([
  [facts.runs > 1 ? `Longest of ${countText(facts.runs)} runs` : "Run", timeText(facts.duration_ns)],
  ["Methods", countText(methods.length)],
  ["Promoted", countText(methods.filter(method => method.tier).length)],
  ["Compiles", countText(timeline.totals.compiles)],
  ["Compilers busy", timeText(timeline.totals.ns)],
  ["Failed or deoptimised", countText(timeline.totals.setbacks)],
  ["Value sites", countText(facts.sites)]]));
for (const name in views) byId(name + "-tab").onclick = () => showView(views[name]);
byId("search").oninput = filterRows;
list.onscroll = drawRows;
list.onkeydown = byId("search").onkeydown = step;
addEventListener("resize", drawRows);
addEventListener("keydown", event => {
  if (event.key !== "/" || event.target === byId("search")) return;
  event.preventDefault();
  byId("search").focus();
});
showView(view);
onhashchange = () => {
  if (methods.length) choose(methods[Number(location.hash.slice(1))] ?? methods[0]);
  else byId("details").textContent = "The profile has no methods.";
};
onhashchange();
