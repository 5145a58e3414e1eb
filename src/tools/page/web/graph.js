// The graph: a row for each fused group, in the order in which they run, with its edges on rails.
"use strict";

class GraphView {
  static WIDEST_RAILS = 190;

  constructor(trial) {
    this.trial = trial;
    this.groups = inReadingOrder(trial.groups);
    const keys = this.groups.map(({ role, device, kernels, ops, result }) =>
      JSON.stringify([role, device, kernels, ops.map((op) => op.operator), result]),
    );
    this.blocks = new Map(findRepeats(keys).map((block) => [block.start, block]));
    this.opened = new Set(); // Blocks that are unrolled, and groups whose ops are listed.
    const header = listRow({ class: "head" }, [
      ["", ""],
      ["", "Kernel, and the source ops that are fused into it"],
      ["", "Result"],
      ["number", "Time"],
      ["number", "Share"],
    ]);
    this.list = new LongList(header, 40, (row) => this.drawRow(row));
    this.layOut();
  }

  /** A folded block has the rows of one turn, each standing for its like in all the turns. */
  layOut() {
    const rows = [];
    const rowOf = new Map();
    const add = (members, block) => {
      const row = { group: members[0], members, block, sources: new Set() };
      members.forEach((member, turn) => {
        for (const read of member.reads) {
          const source = rowOf.get(read);
          const isOtherTurn = block && source?.row.block === block && source.turn !== turn;
          if (source && source.row !== row && !isOtherTurn) row.sources.add(source.row);
        }
        rowOf.set(member.index, { row, turn });
      });
      rows.push(row);
      if (!this.opened.has(row.group)) return;
      const ops = row.group.ops.toSorted((a, b) => a.index - b.index);
      for (const op of ops) rows.push({ op, block, sources: [] });
    };
    for (let at = 0; at < this.groups.length; ) {
      const block = this.blocks.get(at);
      const members = this.groups.slice(at, at + (block ? block.period * block.count : 1));
      at += members.length;
      if (block) rows.push({ heads: block, block, members, sources: [] });
      const isFolded = block && !this.opened.has(block);
      const alike = groupedBy(members.keys(), (i) => (isFolded ? i % block.period : i));
      for (const indices of alike.values()) {
        add(indices.map((i) => members[i]), block);
      }
    }
    for (const row of rows) row.cost = new Cost((row.members ?? []).map((group) => group.cost));
    this.longestMs = largest(rows, (row) => row.cost.ms).cost.ms;
    const lanes = layRails(rows);
    this.pitch = Math.min(14, GraphView.WIDEST_RAILS / lanes);
    this.list.element.style.setProperty("--rails", `${this.across(lanes) + 2}px`);
    this.list.show(rows);
  }

  toggle(part) {
    if (!this.opened.delete(part)) this.opened.add(part);
    this.layOut();
  }

  across(lane) {
    return 10 + lane * this.pitch;
  }

  colourOf(group) {
    return group.device ? deviceColour(group.device) : "var(--grey)";
  }

  drawRails(row) {
    const [middle, bottom] = [LongList.ROW / 2, LongList.ROW];
    const line = (from, path) =>
      svg("path", { d: `M${this.across(from.lane)} ${path}`, stroke: this.colourOf(from.group) });
    const parts = row.passing.map((from) => line(from, `0 V${bottom}`));
    if (row.group) {
      const x = this.across(row.lane);
      for (const from of row.sources) {
        parts.push(line(from, `0 Q${this.across(from.lane)} ${middle} ${x} ${middle}`));
      }
      if (row.lastReader) parts.push(line(row, `${middle} V${bottom}`));
      const colour = this.colourOf(row.group);
      const inside = row.group.role === "kernel" ? colour : "var(--card)";
      parts.push(svg("circle", { cx: x, cy: middle, r: 4, stroke: colour, fill: inside }));
    }
    return svg("svg", { class: "rails", height: bottom }, parts);
  }

  /** A button element could not be cut short with the text around it. */
  toggler(part, ...label) {
    const attributes = {
      class: "toggler",
      role: "button",
      tabindex: 0,
      "aria-expanded": this.opened.has(part),
      onclick: () => this.toggle(part),
      onkeydown: (event) => void (event.key === "Enter" && this.toggle(part)),
    };
    return html("span", attributes, label);
  }

  describeBlock({ heads: block, members }) {
    const turn = members.slice(0, block.period).filter((group) => group.role === "kernel");
    const ops = new Set(turn.flatMap((group) => group.ops)).size;
    const each = `${counted(ops, "op")} in ${counted(turn.length, "group")}`;
    const how = this.opened.has(block) ? "" : ", shown once with their times summed";
    const detail = html("span", { class: "faint" }, ` of ${each}${how}`);
    return this.toggler(block, html("b", {}, counted(block.count, "repeat")), detail);
  }

  describeGroup({ group }) {
    const colour = `--colour: ${this.colourOf(group)}`;
    const chip = html("span", { class: "chip", style: colour }, group.kernel ?? group.role);
    if (group.ops.length === 0) return [chip, nameOf(group.name)];
    const others = group.ops.slice(1);
    const types = [...new Set(others.map((op) => visible(op.operator)))].join(", ");
    const fused = others.length > 0 && this.toggler(group, `+${others.length} ${types}`);
    return [chip, opLabel(group.ops[0]), fused];
  }

  describe(row) {
    if (row.op) return opLabel(row.op);
    return row.heads ? this.describeBlock(row) : this.describeGroup(row);
  }

  drawRow(row) {
    const { cost } = row;
    const kind = row.heads ? "block" : row.op ? "member" : "group";
    const attributes = { class: `${kind} ${row.block ? "repeated" : ""}`, onmousemove: hideTip };
    if (row.group) attributes.onmousemove = (event) => this.tell(event, row);
    const colour = row.group ? this.colourOf(row.group) : "var(--faint)";
    const width = (100 * cost.ms) / this.longestMs;
    const bar = html("i", { style: `width: ${width}%; background: ${colour}` });
    return listRow(attributes, [
      ["", this.drawRails(row)],
      ["", this.describe(row)],
      ["faint", row.group && nameOf(row.group.result)],
      ["number", cost.ms > 0 && duration(cost.ms)],
      ["number", cost.ms > 0 && percent(this.trial.shareOf(cost))],
      ["bar", cost.ms > 0 && bar],
    ]);
  }

  tell(event, { group, members, cost }) {
    const [first] = group.ops;
    const title = first ? opLabel(first) : nameOf(group.name || group.kernel);
    showTip(event, title, [
      ["device", group.device],
      ["because", first?.reason],
      ["kernels", group.kernels.length > 1 && group.kernels.join(", ")],
      ["summed over", members.length > 1 && counted(members.length, "repeat")],
      ...cost.facts(),
    ]);
  }
}

function drawGraph(trial) {
  const groups = trial.groups.filter((group) => group.role === "kernel");
  const loose = trial.steps.filter((step) => !step.op);
  const names = [...groupedBy(loose, (step) => step.kernel).keys()].join(", ");
  const lead = [
    `${counted(trial.running.length, "source op")} run in ${counted(groups.length, "group")}, `,
    "from top to bottom. The lines carry each result to the groups that read it.",
    loose.length > 0 &&
      ` Steps that work for no single op (${names}) take ${duration(new Cost(loose).ms)} more.`,
  ];
  const keys = trial.devices.map((device) => swatch(deviceColour(device), device));
  const list = new GraphView(trial).list.element;
  setSection("graph", "Graph", lead, html("p", { class: "legend" }, keys), list);
}
