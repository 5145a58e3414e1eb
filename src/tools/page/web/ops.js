// The table of source ops, which can be searched, sorted and saved.
"use strict";

function opColumns(trial) {
  const measured = (title, value, format) => ({ title, value, format, isNumber: true });
  return [
    { title: "#", value: (op) => op.index, format: (index) => `${index}`, kind: "number faint" },
    { title: "Op", value: (op) => op.operator, format: (type) => html("b", {}, visible(type)) },
    { title: "Name", value: (op) => op.name, format: nameOf, kind: "tail" },
    { title: "Device", value: (op) => op.preferred, format: (d) => swatch(deviceColour(d), d) },
    { title: "Kernel", value: (op) => op.kernel ?? "", format: visible },
    {
      title: "Fused into",
      value: (op) => op.fusedInto?.name || op.fusedInto?.operator || "",
      format: nameOf,
      kind: "tail faint",
    },
    { ...measured("Time", (op) => op.cost.ms, duration), csvTitle: "Time (ms)" },
    measured("Share", (op) => trial.shareOf(op.cost), percent),
    measured("Planned", (op) => op.estimated_cost, percent),
    measured("GFLOP/s", (op) => op.cost.gflopsPerS, figures),
    measured("GB/s", (op) => op.cost.gbPerS, figures),
  ];
}

/** A spreadsheet takes text that starts with = or its like for a formula, but not after a '. */
function csvCell(value) {
  if (typeof value === "number") return `${value}`;
  return `"${value.replace(/^\s*[=+\-@]|^[\t\r]/, "'$&").replaceAll('"', '""')}"`;
}

class OpTable {
  constructor(trial) {
    this.trial = trial;
    this.columns = opColumns(trial);
    const texts = this.columns.slice(1).filter((column) => !column.isNumber);
    this.entries = trial.running.map((op) => {
      const words = texts.map((column) => visible(column.value(op)));
      return { op, text: words.join(" ").toLowerCase() };
    });
    this.search = html("input", {
      type: "search",
      placeholder: "Search by op, name, device or kernel",
      "aria-label": "Search the ops",
      oninput: () => this.update(),
    });
    this.tally = html("span", { class: "faint", role: "status" });
    this.header = html("div", { class: "sticky" });
    this.list = new LongList(this.header, 15, (op) => this.drawRow(op));
    this.sortBy(this.columns.find((column) => column.isNumber));
  }

  /** Measurements start with the largest. The same column again turns the order round. */
  sortBy(column) {
    this.sign = column === this.sorted ? -this.sign : column.isNumber ? -1 : 1;
    this.sorted = column;
    const collator = new Intl.Collator("en", { numeric: true });
    const compare = (a, b) => (typeof a === "number" ? a - b : collator.compare(a, b));
    this.entries.sort(({ op: a }, { op: b }) => {
      return this.sign * compare(column.value(a), column.value(b)) || a.index - b.index;
    });
    const cells = this.columns.map((each) => {
      const arrow = each !== column ? "" : this.sign > 0 ? " ↑" : " ↓";
      const button = html("button", { onclick: () => this.sortBy(each) }, each.title + arrow);
      return [this.kindOf(each).replace("tail", ""), button];
    });
    this.header.replaceChildren(listRow({ class: "head" }, cells));
    this.update();
  }

  kindOf(column) {
    return column.kind ?? (column.isNumber ? "number" : "");
  }

  update() {
    const words = this.search.value.toLowerCase().split(/\s+/);
    const matches = this.entries.filter(({ text }) => words.every((word) => text.includes(word)));
    const ops = matches.map(({ op }) => op);
    const cost = new Cost(ops.map((op) => op.cost));
    const time = `, ${duration(cost.ms)}, ${percent(this.trial.shareOf(cost))} of a run`;
    this.tally.textContent = counted(ops.length, "op") + (cost.ms > 0 ? time : "");
    this.list.element.scrollTop = 0;
    this.list.show(ops);
  }

  drawRow(op) {
    const tell = (event) =>
      showTip(event, opLabel(op), [
        ["supported by", op.supported.join(", ")],
        [`on ${op.preferred} because`, op.reason],
      ]);
    const cells = this.columns.map((column) => {
      const value = column.value(op);
      return [this.kindOf(column), !(column.isNumber && value === 0) && column.format(value)];
    });
    return listRow({ onmousemove: tell }, cells);
  }

  save() {
    const titles = this.columns.map((column) => column.csvTitle ?? column.title);
    const rows = this.list.items.map((op) => this.columns.map((column) => column.value(op)));
    const lines = [titles, ...rows].map((row) => `${row.map(csvCell).join(",")}\r\n`);
    // Without the byte order mark, Excel doesn't read it as UTF-8.
    const href = URL.createObjectURL(new Blob(["\ufeff", lines.join("")], { type: "text/csv" }));
    html("a", { href, download: "ops.csv" }).click();
  }
}

function drawOps(trial) {
  const table = new OpTable(trial);
  const save = html("button", { class: "action", onclick: () => table.save() }, "Save as CSV");
  setSection(
    "ops",
    "Source ops",
    "A fused kernel's time counts towards its first op. An op without a kernel is a view, or " +
      "was merged with another. Planned is the share that the planner expected.",
    html("p", { class: "tools" }, table.search, table.tally, save),
    table.list.element,
  );
}
