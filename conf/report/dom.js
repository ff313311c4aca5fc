"use strict";

// Strings among the children become text nodes, so data is never read as markup.
function el(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

// Korean and Chinese need fonts of their own, and share characters.
function text(content, className = "") {
  const lang = /[\uac00-\ud7af]/.test(content) ? "ko" : /[\u4e00-\u9fff]/.test(content) ? "zh" : "";
  return el("p", { className: `text ${className}`, lang }, content);
}

// A tag in SVG's namespace, whose drawings are printed even where backgrounds are not.
function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

function note(content, className = "faint") {
  return content && el("p", { className }, content);
}

function spaced(name) {
  return name.replaceAll("_", " ");
}

function grid(className, header, rows) {
  const cell = (content) => (content instanceof HTMLTableCellElement ? content : el("td", {}, content));
  const head = el("tr", {}, header.map((content) => el("th", { scope: "col" }, content)));
  const body = rows.map((row) => el("tr", { className: row.className ?? "" }, row.map(cell)));
  return el("div", { className: "scroll", tabIndex: 0 }, el("table", { className }, head, body));
}

function number(value, table) {
  if (value == null) return "-";
  const highest = table.bounds?.high ?? 1;
  let digits = highest <= 1 ? 3 : highest <= 10 ? 2 : 1;
  // A score without a scale may be tiny, so it keeps two significant digits, as in results/numbers.py.
  if (!table.bounds && Math.abs(value) > 1e-12) digits = Math.max(digits, 1 - Math.floor(Math.log10(Math.abs(value))));
  // An exact half goes to the even digit, as in the other formats.
  const exact = value.toFixed(digits + 25);
  return /[02468]50{24}$/.test(exact) ? exact.slice(0, -25) : value.toFixed(digits);
}

function interval(estimate, table) {
  return estimate.low == null ? "" : `${number(estimate.low, table)} to ${number(estimate.high, table)}`;
}

// From pale to dark blue, for a share from 0 to 1.
function shade(share) {
  return `background: hsl(212 62% ${96 - 66 * share}%); color: ${share > 0.62 ? "#fff" : "#1a202c"}`;
}

function shareOf(value, low, high) {
  return high > low ? (value - low) / (high - low) : 0.5;
}

function withInterval(estimate, table, mark = "") {
  return estimate ? [number(estimate.value, table) + mark, estimate.low != null && el("span", { className: "faint" }, ` (${interval(estimate, table)})`)] : "-";
}

// A table of buttons is one stop of the Tab key, and the arrow keys move within it.
function withArrowKeys(view) {
  const rows = [...view.querySelectorAll("tr")].map((row) => [...row.querySelectorAll("button:enabled")]).filter((row) => row.length);
  rows.flat().forEach((button, place) => (button.tabIndex = place ? -1 : 0));
  view.tabIndex = rows.length ? -1 : 0;
  view.onkeydown = (event) => {
    const step = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
    const place = rows.findIndex((row) => row.includes(event.target));
    if (!step || place < 0) return;
    const row = rows[place + step[0]] ?? [];
    const next = row[Math.min(rows[place].indexOf(event.target) + step[1], row.length - 1)];
    event.preventDefault();
    if (!next) return;
    [event.target.tabIndex, next.tabIndex] = [-1, 0];
    next.focus();
  };
  return view;
}

function openDialog(...content) {
  const dialog = el("dialog", { onclose: () => dialog.remove() }, content, el("button", { onclick: () => dialog.close() }, "Close"));
  document.body.append(dialog);
  dialog.showModal();
}
