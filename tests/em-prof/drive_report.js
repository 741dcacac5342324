// Uses a report as a person would, through its elements. Each test gives "ok" or throws.

const all = selector => [...document.querySelectorAll(selector)];
const texts = selector => all(selector).map(element => element.textContent);
const firstColumn = () => all("#list-rows .row > :first-child .name").map(cell => cell.title);
const click = (selector, text) => all(selector).find(each => each.textContent === text).click();

function expect(got, wanted) {
  if (JSON.stringify(got) !== JSON.stringify(wanted))
    throw new Error(`got ${JSON.stringify(got)}, wanted ${JSON.stringify(wanted)}`);
}

const pause = ms => new Promise(resume => setTimeout(resume, ms));
const press = (element, key) => element.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
const markedRow = () => texts("#list-rows [aria-selected=true] > :first-child .name");
const factOf = label => all("#facts > div").find(fact => fact.firstChild.textContent.startsWith(label))
  .lastChild.textContent;

// The limit only turns a hang into a message, so it is far beyond what any load calls for.
async function until(get, wanted) {
  for (let waits = 0; waits < 20000 && get() !== wanted; waits++) await pause(10);
  expect(get(), wanted);
}

const shown = name => until(() => texts("#details h2")[0], name);

function type(text) {
  byId("search").value = text;
  byId("search").dispatchEvent(new Event("input"));
}

async function testStory() {
  await shown("dispatch");
  expect(firstColumn(), ["dispatch", "parse", "unstable", "parse_asm", "cold", "unused"]);
  expect(texts(".site:first-child .value"), ["75.0%op_add", "25.0%op_mul"]);
  expect(texts(".graph .block text:last-child").sort(), ["≥10", "≥10", "≥1K", "≥90", "≥900", "≥990"]);
  expect(all(".graph .edge").length, 7);
  const boxes = all(".graph rect"), places = boxes.map(box => box.getBoundingClientRect());
  expect(new Set(boxes.map(box => getComputedStyle(box).fill)).size, 5);
  const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  expect(places.some(a => places.some(b => a !== b && overlap(a, b))), false);

  click("#list-head button", "Entries");
  expect(firstColumn()[0], "parse");
  click("#list-head button", "Entries");
  expect(firstColumn()[0], "unused");
  type("UNST");
  expect(firstColumn(), ["unstable"]);
  all("#list-rows .row")[0].click();
  await shown("unstable");
  expect(texts(".history th"), ["At", "Event", "Tier", "Site", "Took", "Reason"]);
  expect(texts(".history .tag"), ["failed", "compiled", "deoptimised"]);

  type("p*_?sm");
  expect(firstColumn(), ["parse_asm"]);
  type("app.c un*");
  expect(firstColumn().sort(), ["unstable", "unused"]);

  type("");
  click("[role=tab]", "Value sites");
  expect(texts("#list-rows .tag").at(-1), "megamorphic");
  all("#list-rows .row")[1].click();
  await shown("parse");
  expect(texts(".site.picked .value"), ["100.0%Token"]);

  // Of the run's 10 ms, the compile of `dispatch` took the second and third.
  const canvas = byId("timeline"), frame = canvas.getBoundingClientRect();
  const x = 60 + 0.2 * (frame.width - 76), y = 7;
  expect(canvas.getContext("2d").getImageData(x + 8, y, 1, 1).data[3], 255);
  const pointer = {clientX: frame.left + x, clientY: frame.top + y};
  canvas.dispatchEvent(new PointerEvent("pointermove", pointer));
  expect(byId("tip").textContent, "dispatch\ncompiled at 3 ms, after 2 ms");
  canvas.dispatchEvent(new PointerEvent("pointerup", pointer));
  await shown("dispatch");
  testLanes();
  return "ok";
}

function testLanes() {
  // Each is method, kind, tier, end and duration.
  const events = [0, 0, 1, 10, 10, 1, 0, 1, 12, 7, 2, 0, 1, 20, 9, 3, 0, 2, 9, 9];
  const {laneOf, laneCount} = assignLanes(events);
  expect([laneCount, ...[0, 5, 10, 15].map(laneOf)], [3, 1, 2, 1, 0]);
}

async function testHostile() {
  const scripts = all("script").length;
  for (const method of methods) {
    await choose(method);
    expect(texts("#details h2"), [method.name]);
  }
  type("onerror img");
  expect(firstColumn(), ["<img src=x onerror=\"document.title='pwned'\">"]);
  click("[role=tab]", "Value sites");
  expect([methods.length, all("script").length, all("img").length], [23, scripts, 0]);
  expect(document.title, "hostile.emprof · em-prof");
  return "ok";
}

async function testMany(count) {
  await shown(methods[0].name);
  expect(methods.length, count);
  expect(all("body *:not(script)").length < 2000, true);
  byId("list").scrollTop = byId("list").scrollHeight;
  byId("list").dispatchEvent(new Event("scroll"));
  expect(firstColumn().at(-1), methods.at(-1).name);
  all("#list-rows .row").at(-1).click();
  await shown(methods.at(-1).name);
  type("_" + (count - 1));
  expect(firstColumn().length, 1);
  return "ok";
}

async function testEmpty() {
  expect([texts("#details"), byId("compiles").hidden], [["The profile has no methods."], true]);
  return "ok";
}

async function testFiltered() {
  await shown("dispatch");
  expect(firstColumn(), ["dispatch"]);
  expect(["Methods", "Compiles", "Failed", "Deoptimised"].map(factOf), ["6", "2", "2", "1"]);
  expect(byId("notices").textContent.includes("show 1 of the 6 methods"), true);
  return "ok";
}

async function testAddressAndKeys() {
  const far = methods[250], address = `#method=${far.name}&module=${far.module}&filter=_&sort=entries`;
  location.hash = address;
  await shown(far.name);
  expect([markedRow(), byId("search").value], [[`${far.name} ${far.module}`], "_"]);
  expect(all("[aria-sort]").map(head => head.textContent + head.ariaSort), ["Entriesascending"]);
  writeAddress();
  expect(location.hash, address);

  const heading = all("#list-head button")[0];
  heading.focus();
  heading.click();
  expect([document.activeElement === heading, heading.ariaSort], [true, "ascending"]);
  press(list, "End");
  await shown(visible.at(-1).name);
  expect(markedRow().length, 1);
  press(list, "Home");
  press(list, "PageDown");
  await shown(visible[rowsInView()].name);
  const paged = visible[rowsInView()];
  await until(() => location.hash, `#method=${paged.name}&module=${paged.module}&filter=_&sort=name`);

  press(byId("timeline"), "ArrowRight");
  await shown("Token0_parse_0");
  const whole = timeline.range();
  press(byId("timeline"), "+");
  expect(timeline.range()[1] < whole[1], true);
  click("#timeline-tools button", "Zoom out");
  expect([Math.round(timeline.range()[1]), chosen.name], [Math.round(whole[1]), "Token0_parse_0"]);

  const clickable = all("body *").filter(each => (each.onclick || each.onpointerup) && each.role !== "row");
  expect(clickable.filter(each => each.tabIndex < 0).length, 0);
  location.hash = "#method=absent";
  await shown(methods[0].name);
  expect(texts("#notices")[0].endsWith("This report has no method absent."), true);
  return "ok";
}

async function testRestless() {
  await shown("restless");
  expect(texts("#details h3")[0].includes("Only the first and last events"), true);
  expect(byId("notices").textContent.includes("first and last"), true);
  const frame = all(".graph")[0], select = all("#details select")[0];
  const inView = block => {
    const box = block.getBoundingClientRect(), view = frame.getBoundingClientRect();
    return box.top >= view.top && box.bottom <= view.bottom;
  };
  select.value = 39;
  select.dispatchEvent(new Event("change"));
  const blocks = all(".graph .block");
  expect([all(".in-loop").length, inView(blocks[0]), inView(all(".in-loop")[0])], [25, false, true]);
  click("#details button", "Fit");
  expect(blocks.every(inView), true);
  press(frame, "+");
  expect(blocks.every(inView), false);
  return "ok";
}

async function testTimed() {
  await shown("refused");
  expect(texts("#list-rows .row:first-child > *").slice(0, 3), ["refused", "40.0%", "≈400 ms"]);
  expect(["In tier 0", "In tier 1", "Compiling"].map(factOf), ["≈800 ms", "≈200 ms", "10 ms"]);
  all("#findings button")[2].click();
  await shown("draw");
  expect(texts("#details .site .hint")[0].trim(), "≥800 events");
  click("[role=tab]", "Value sites");
  expect(texts("#list-rows .row:first-child > *").includes("≥800"), true);
  checkWidths();
  return "ok";
}

// By the formula of the Web Content Accessibility Guidelines.
function contrastOf(element) {
  const pen = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
  const luminance = colours => {
    for (pen.fillStyle of colours) pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(byte => byte / 255)
      .map(level => level <= 0.04045 ? level / 12.92 : ((level + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = [], drawn = element instanceof SVGElement;
  for (let up = element; up; up = up.parentElement) behind.unshift(getComputedStyle(up).backgroundColor);
  if (drawn) behind.push(getComputedStyle(element.parentElement.querySelector("rect")).fill);
  const ratio = luminance(behind) / luminance([getComputedStyle(element)[drawn ? "fill" : "color"]]);
  return Math.max(ratio, 1 / ratio);
}

// A frame of each width holds a copy of the page as it stands.
function checkWidths() {
  const frame = document.body.appendChild(html("iframe", {style: "border: 0; flex: none", height: 800}));
  const copy = frame.contentDocument;
  copy.head.append(all("style")[0].cloneNode(true));
  copy.body.append(...all("body > :not(script, iframe)").map(part => part.cloneNode(true)));
  for (frame.width of [800, 900, 901, 1024, 1150, 1239, 1240, 1400, 1920]) {
    const parts = copy.querySelectorAll("html, #list, #details, .row > :not(.text), .meter > span");
    const spilt = [...parts].filter(part => part.scrollWidth > part.clientWidth);
    expect([frame.width, spilt.map(part => part.id || part.textContent)], [frame.width, []]);
    expect([frame.width, copy.querySelector(".row > .text").clientWidth >= 150], [frame.width, true]);
  }
  frame.remove();
}

async function testLooks(dark) {
  expect(matchMedia("(prefers-color-scheme: dark)").matches, dark);
  byId("terms").open = true;
  for (const [wanted, method] of [[views.methods, 2], [views.sites, 0]]) {
    showView(wanted);
    await choose(methods[method]);
    const written = all("body *:not(script, noscript, title, option)").filter(each =>
      [...each.childNodes].some(node => node.nodeType === Node.TEXT_NODE && node.data.trim()));
    expect(written.length > 80, true);
    expect(written.filter(each => contrastOf(each) < 4.5).map(each => each.textContent), []);
    checkWidths();
  }
  return "ok";
}
