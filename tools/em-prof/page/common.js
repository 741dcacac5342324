// What the page's scripts share. The profile's text only ever becomes text nodes and attributes.
"use strict";

const byId = id => document.getElementById(id);
const data = name => JSON.parse(byId(name + "-data").textContent);

function fill(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element[key] = value;
    else if (value !== null) element.setAttribute(key, value);
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}
const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const countText = new Intl.NumberFormat("en").format;
const shortText =
  new Intl.NumberFormat("en", {notation: "compact", maximumSignificantDigits: 3}).format;

function timeText(ns) {
  const [scale, unit] = ns >= 999.5e6 ? [1e9, "s"] : ns >= 999.5e3 ? [1e6, "ms"] : [1e3, "µs"];
  return ns ? `${Number((ns / scale).toPrecision(3))} ${unit}` : "0";
}

function shareText(share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  return share >= 0.9995 && share < 1 ? ">99.9%" : (100 * share).toFixed(1) + "%";
}

const shareOf = (part, whole) => whole ? part / whole : 0;
const tag = (text, kind = text) => html("span", {class: "tag " + kind}, text);

const meter = (share, length = share) =>
  html("div", {class: "meter"}, html("span", {}, shareText(share)),
       html("div", {}, html("i", {style: `width: ${100 * length}%`})));

const factList = pairs =>
  pairs.map(([label, value]) => html("div", {}, html("dt", {}, label), html("dd", {}, value)));

// The sign before a count, by how it was got.
const MARKS = {exact: "", estimated: "≈", partial: "≥"};

// Gives a button for each [label, key, action], and lets the keys do the same while `target` has
// the focus.
function toolButtons(target, tools) {
  target.addEventListener("keydown", event => {
    const tool = tools.find(([, keys]) => keys.includes(event.key));
    if (!tool || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    tool[2]();
  });
  return tools.map(([label, , action]) => html("button", {onclick: action}, label));
}
