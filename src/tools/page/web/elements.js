// All that touches the document. Nothing is ever parsed as markup, so a model's names stay text.
"use strict";

/** Attributes whose names start with "on" are handlers. Children that are false are left out. */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== undefined) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child) element.append(child);
  }
  return element;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Spells out control characters, and those that are invisible or turn the text around them. */
function visible(name) {
  return name.replace(/[\p{Cc}\p{Cf}]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);
}

function nameOf(name) {
  return html("bdi", { class: "name" }, visible(name));
}

function setSection(id, title, lead, ...children) {
  const section = document.getElementById(id);
  section.replaceChildren();
  fill(section, {}, [html("h2", {}, title), html("p", { class: "lead" }, lead), children]);
}

function swatch(colour, label) {
  return html("span", { class: "key" }, html("i", { style: `background: ${colour}` }), label);
}

/** More than a few are folded under the first. */
function noteList(notes) {
  const lines = notes.map((note) => html("div", {}, `Note: ${visible(note)}`));
  if (notes.length <= 3) return notes.length > 0 ? [html("div", { class: "note" }, lines)] : [];
  const first = html("summary", {}, `Note: ${visible(notes[0])}, and ${notes.length - 1} more`);
  return [html("details", { class: "note" }, first, lines.slice(1))];
}

/** `facts` are pairs of a label and a value. Those without a value are left out. */
function showTip(event, title, facts) {
  const tip = document.getElementById("tip");
  const rows = facts.filter(([, value]) => value);
  const cells = rows.map(([label, value]) => [html("dt", {}, label), html("dd", {}, value)]);
  tip.replaceChildren(html("b", {}, title), html("dl", {}, cells));
  tip.hidden = false;
  const beside = (at, size, room) => Math.max(at + size + 24 < room ? at + 14 : at - size - 14, 0);
  tip.style.left = `${beside(event.clientX, tip.offsetWidth, innerWidth)}px`;
  tip.style.top = `${beside(event.clientY, tip.offsetHeight, innerHeight)}px`;
}

function hideTip() {
  document.getElementById("tip").hidden = true;
}

/** Rows of one height under a header. Only those in view exist, so there may be any number. */
class LongList {
  static ROW = 28;

  constructor(header, rowsInView, makeRow) {
    this.makeRow = makeRow;
    this.rowsInView = rowsInView;
    this.items = [];
    this.body = html("div", { class: "rows" });
    this.element = html(
      "div",
      {
        class: "list",
        role: "table",
        tabindex: 0,
        // Half a row shows that more follow.
        style: `max-height: ${(rowsInView + 1.5) * LongList.ROW}px`,
        onscroll: () => this.draw(),
        onmouseleave: hideTip,
      },
      header,
      this.body,
    );
  }

  show(items) {
    this.items = items;
    this.body.style.height = `${items.length * LongList.ROW}px`;
    this.draw();
  }

  draw() {
    const SPARE = 8;
    const top = Math.floor(this.element.scrollTop / LongList.ROW);
    const first = Math.max(top - SPARE, 0);
    const shown = this.items.slice(first, top + this.rowsInView + SPARE);
    this.body.style.paddingTop = `${first * LongList.ROW}px`;
    this.body.replaceChildren(...shown.map(this.makeRow));
    hideTip();
  }
}

/** A row of a `LongList`. Each cell is a pair of a class and its content. */
function listRow(attributes, cells) {
  const made = cells.map(([kind, content]) => html("div", { class: kind, role: "cell" }, content));
  return html("div", { role: "row", ...attributes, class: `row ${attributes.class ?? ""}` }, made);
}
