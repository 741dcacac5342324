// The page's head, its lists and its address. Only the rows in view exist as elements.

const facts = data("facts"), files = data("files");
const methods = data("methods")
  .map(([symbol, module, short, full, file, counts, time, work, entries, tier, compile, setbacks,
         waiting], id) =>
    ({id, symbol, module, name: short || symbol, full: full || symbol, file: files[file],
      mark: Object.values(MARKS)[counts], time, work, entries, tier, compile, setbacks, waiting}));
const sites = data("sites").map(site =>
  ({...site, id: site.method, name: methods[site.method].name, share: site.count / site.total}));

// Lists

const nameCell = (text, note, title = text) =>
  html("span", {class: "name", title}, text, note && html("span", {class: "hint"}, " " + note));
const text = (title, field, width, draw) =>
  ({title, field, width: `minmax(0, ${width})`, style: "text", draw});
const number = (title, field, width, draw) =>
  ({title, field, width, style: "number", optional: true, draw: row => row[field] ? draw(row) : ""});

const [measure, whole] = facts.time_ns ? ["time", facts.time_ns] : ["work", facts.work];
const views = {
  methods: {
    rows: methods, all: methods.length, usual: measure,
    textsOf: row => [row.name, row.full, row.symbol, row.module, row.file, baseName(row.file)],
    columns: [
      text("Method", "name", "1fr", row => nameCell(row.name, row.module, row.full)),
      {title: "Share of " + measure, field: measure, width: "104px",
       draw: row => meter(shareOf(row[measure], whole), shareOf(row[measure], methods[0][measure]))},
      number("Time", "time", "70px", row => "≈" + timeText(row.time)),
      number("Entries", "entries", "60px", row => row.mark + shortText(row.entries)),
      {title: "Tier", field: "tier", width: methods.some(row => row.waiting) ? "72px" : "36px",
       style: "number", draw: row => row.waiting ? tag(`${row.tier}, queued`, "waiting")
                                                 : tag(String(row.tier), row.tier ? "promoted" : "")},
      number("Compiling", "compile", "70px", row => timeText(row.compile)),
      number("Setbacks", "setbacks", "66px", row => countText(row.setbacks)),
    ].filter(column => !column.optional || methods.some(row => row[column.field])),
  },
  sites: {
    rows: sites, all: facts.sites, usual: facts.time_ns ? "saving" : "gain",
    textsOf: row => [...views.methods.textsOf(methods[row.id]), row.value, row.site ?? ""],
    columns: [
      text("Site", "name", "1fr", row => nameCell(row.name, "#" + row.key)),
      facts.time_ns ? number("Saving", "saving", "70px", row => "≈" + timeText(row.saving))
                    : number("Gain", "gain", "52px", row => shortText(row.gain)),
      number("Events", "total", "62px", row => methods[row.id].mark + shortText(row.total)),
      {title: "Class", field: "class", width: "96px", draw: row => tag(row.class)},
      number("Share", "share", "58px", row => shareText(row.share)),
      text("Top value", "value", "0.8fr", row => nameCell(row.value))],
  },
};

const ROW = 26, TALLEST = 8e6; // browsers clip an element that is much taller
const list = byId("list");
let view = null, visible = [], chosen = null;
const rowsInView = () => Math.max(Math.floor(list.clientHeight / ROW) - 1, 1);
const hiddenRows = () => Math.max(visible.length - rowsInView(), 0);
const scrollRange = () => Math.max(list.scrollHeight - list.clientHeight, 1);
const firstInView = () => Math.round(list.scrollTop / scrollRange() * hiddenRows());

// A method that was chosen in one list is marked in the other too.
const chosenPlace = () =>
  visible.includes(chosen) ? visible.indexOf(chosen) : visible.findIndex(row => row.id === chosen?.id);

function drawRows() {
  byId("list-extent").style.height = list.clientHeight + Math.min(hiddenRows() * ROW, TALLEST) + "px";
  const first = firstInView(), marked = visible[chosenPlace()];
  byId("list-rows").replaceChildren(...visible.slice(first, first + rowsInView()).map(row =>
    html("div", {class: "row", role: "row", "aria-selected": row === marked,
                 onclick: () => choose(row)},
         view.columns.map(column => html("div", {class: column.style ?? null, role: "gridcell"},
                                         column.draw(row))))));
}

function revealChosen() {
  const place = chosenPlace(), first = firstInView();
  const wanted = Math.min(Math.max(first, place - rowsInView() + 1), place);
  if (place >= 0 && wanted !== first) list.scrollTop = wanted / hiddenRows() * scrollRange();
  drawRows();
}

async function choose(item) {
  chosen = item;
  revealChosen();
  timeline.mark(item.id);
  updateAddress();
  const method = await loadMethod(item.id);
  if (chosen === item) showDetails(method, item.key, facts);
}

// As on the command line, a word passes a text that contains it, or that it matches as a wildcard.
function testFor(word) {
  const pieces = word.split("*").map(piece => piece.replace(/[\\^$.+()[\]{}|]/g, "\\$&").replaceAll("?", "."));
  // Each middle piece takes its first match, so that many stars cost no backtracking.
  const middle = pieces.slice(1, -1).map((piece, i) => `(?=(.*?${piece}))(?:\\${i + 1})`).join("");
  const wildcard = /[*?]/.test(word) &&
    new RegExp(`^${pieces[0]}${middle}${pieces.length > 1 ? ".*" + pieces.at(-1) : ""}$`, "m");
  return texts => texts.includes(word) || (wildcard && wildcard.test(texts));
}

function filterRows() {
  const tests = byId("search").value.toLowerCase().split(/\s+/).filter(word => word).map(testFor);
  const textsOf = row => row.texts ??= [...new Set(view.textsOf(row))].join("\n").toLowerCase();
  visible = tests.length ? view.sorted.filter(row => tests.every(test => test(textsOf(row))))
                         : view.sorted;
  byId("shown").textContent =
    (visible.length < view.all ? `${countText(visible.length)} of ` : "") + countText(view.all);
  list.scrollTop = 0;
  drawRows();
  updateAddress();
}

// The headings stay as they are, so that the one that was pressed keeps the focus.
function sortBy(field, ascending) {
  ascending ??= field === view.field ? !view.ascending : typeof view.rows[0]?.[field] === "string";
  const sign = ascending ? 1 : -1, isUsual = field === view.usual && !ascending;
  Object.assign(view, {field, ascending, sorted: isUsual ? view.rows
    : [...view.rows].sort((a, b) => a[field] < b[field] ? -sign : a[field] > b[field] ? sign : 0)});
  const sorting = view.columns.findIndex(column => column.field === field);
  view.columns.forEach((_, i) => byId("list-head").children[i].ariaSort =
    i !== sorting ? null : ascending ? "ascending" : "descending");
  filterRows();
}

function showView(wanted, field = wanted.field ?? wanted.usual, ascending = wanted.ascending ?? false) {
  view = wanted;
  for (const name in views) byId(name + "-tab").ariaSelected = views[name] === view;
  list.style.setProperty("--columns", view.columns.map(column => column.width).join(" "));
  byId("list-head").replaceChildren(...view.columns.map(column =>
    html("button", {class: column.style ?? null, role: "columnheader",
                    onclick: () => sortBy(column.field)}, column.title)));
  sortBy(field, ascending);
  revealChosen();
}

function step(event) {
  const ends = event.target === byId("search") ? {} : {Home: -Infinity, End: Infinity};
  const by = {ArrowDown: 1, ArrowUp: -1, PageDown: rowsInView(), PageUp: -rowsInView(), ...ends}[event.key];
  if (!by || !visible.length) return;
  event.preventDefault();
  choose(visible[Math.min(Math.max(chosenPlace() + by, 0), visible.length - 1)]);
}

// The address. It names the method, so it still holds in a report of another run.

const namesakes = symbol => methods.filter(method => method.symbol === symbol);

function writeAddress() {
  if (!chosen) return;
  const method = methods[chosen.id];
  const twins = namesakes(method.symbol).filter(twin => twin.module === method.module);
  const fields = {
    method: method.symbol, module: method.module || null, version: twins.indexOf(method) || null,
    site: chosen.key, list: view === views.sites ? "sites" : null, filter: byId("search").value || null,
    sort: view.sorted === view.rows ? null : (view.ascending ? "" : "-") + view.field};
  const given = Object.entries(fields).filter(([, value]) => value !== null && value !== undefined);
  history.replaceState(null, "", "#" + new URLSearchParams(given));
}

// Browsers refuse a page that changes its address many times a second, as a held key would.
let addressTimer;
function updateAddress() {
  clearTimeout(addressTimer);
  addressTimer = setTimeout(writeAddress, 100);
}

function readAddress(address) {
  const fields = new URLSearchParams(new URL(address).hash.slice(1)), sort = fields.get("sort") ?? "";
  const wanted = fields.get("list") === "sites" ? views.sites : views.methods;
  const column = wanted.columns.find(each => each.field === sort.replace("-", ""));
  const named = namesakes(fields.get("method"));
  const twins = named.filter(method => method.module === (fields.get("module") ?? ""));
  const method = twins[Number(fields.get("version"))] ?? named[0];
  chosen = null;
  byId("search").value = fields.get("filter") ?? "";
  showView(wanted, column?.field ?? wanted.usual, Boolean(column) && !sort.startsWith("-"));
  showNotices(fields.has("method") && !method && `This report has no method ${fields.get("method")}.`);
  const item = sites.find(site => site.id === method?.id && String(site.key) === fields.get("site")) ??
               method ?? visible[0] ?? methods[0];
  if (item) choose(item);
  else byId("details").textContent = "The profile has no methods.";
}

// The head

function showNotices(more) {
  byId("notices").textContent = [...facts.notices, more].filter(notice => notice).join(" ");
  byId("notices").hidden = !byId("notices").textContent;
}

// On a narrow page the panel is below the list, where a change would go unseen.
async function reveal(method) {
  await choose(method);
  byId("details").firstChild.scrollIntoView({block: "nearest"});
}

function showHead() {
  document.title = facts.title + " · em-prof";
  byId("title").textContent = facts.title;
  const mark = facts.totals_partial ? "≥" : "";
  byId("facts").append(...factList([
    [facts.runs > 1 ? `Longest of ${countText(facts.runs)} runs` : "Run", timeText(facts.duration_ns)],
    ...facts.tier_ns.flatMap((ns, tier) => ns ? [["In tier " + tier, "≈" + timeText(ns)]] : []),
    ...facts.waiting_ns ? [["Waiting", "≤" + timeText(facts.waiting_ns)]] : [],
    ["Methods", countText(facts.methods)],
    ["Promoted", countText(facts.promoted)],
    ["Compiles", mark + countText(facts.compiles)],
    ["Compiling", mark + timeText(facts.compile_ns)],
    ["Failed", mark + countText(facts.failures)],
    ["Deoptimised", mark + countText(facts.deopts)]]));
  byId("findings").hidden = !facts.findings.length;
  byId("findings").firstChild.append(...facts.findings.map(({what, advice, method}) =>
    html("li", {}, what + " ", html("span", {class: "hint"}, advice + " "),
         method !== null && html("button", {class: "link", onclick: () => reveal(methods[method])},
                                 "Show"))));
}

showHead();
const timeline = makeTimeline(data("events"), facts.duration_ns, id => methods[id].name,
                              id => choose(methods[id]));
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
onhashchange = event => readAddress(event.newURL);
readAddress(location.href);
