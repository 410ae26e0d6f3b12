"use strict";
// Everything from the fleet enters the page through these helpers, as text nodes and attribute values.

const MOST_ROWS = 25;
const GLYPHS = { failed: "✕", unreachable: "–", unknown: "?", degraded: "!", healthy: "✓", note: "" };

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  return show(element, children);
}

function show(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const byId = (id) => document.getElementById(id);
const badge = (tone, text) => html("span", { class: `badge ${tone}` }, text);
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const when = (stamp) => stamp.replace("T", " ").replace(/:\d\dZ$/, " UTC");
const gbs = (value, simulated) => (value == null ? "no result" : `${value.toFixed(1)} GB/s${simulated ? " (simulated)" : ""}`);

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// Draw the first few items into `parent`, and the rest on request.
function abridged(parent, items, limit, draw) {
  show(parent, items.slice(0, limit).map(draw));
  if (items.length > limit) {
    const click = () => show(parent, items.map(draw));
    const more = html("button", { class: "link", type: "button", click }, `and ${items.length - limit} more`);
    const wrapped = { TBODY: () => html("tr", {}, html("td", {}, more)), UL: () => html("li", {}, more) }[parent.tagName];
    parent.append(wrapped ? wrapped() : more);
  }
  return parent;
}

function table(columns, rows, limit = MOST_ROWS) {
  const cell = (value) =>
    value?.of === undefined ? value : [html("progress", { value: value.used, max: value.of || 1, "aria-hidden": true }), `${value.used} of ${value.of}`];
  const head = html("tr", {}, columns.map((column) => html("th", { scope: "col" }, column)));
  const body = abridged(html("tbody"), rows, limit, (row) => html("tr", {}, row.map((value) => html("td", {}, cell(value)))));
  return html("div", { class: "scroll", tabindex: 0 }, html("table", {}, html("thead", {}, head), body));
}

const toneOf = (finding) => (finding.check === "unreachable" ? "unreachable" : finding.severity);

function findingView(finding) {
  return html("div", { class: `finding ${toneOf(finding)}` },
    html("b", {}, finding.summary), " ", html("span", { class: "muted" }, finding.device),
    html("code", {}, finding.evidence),
    html("p", {}, finding.action));
}
