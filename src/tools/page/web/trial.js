// Joins a trial's ops, kernel groups and steps to each other.
"use strict";

/** The time and the work of some steps, or of anything else that has them. */
class Cost {
  constructor(parts) {
    this.ms = sum(parts, (part) => part.ms);
    this.flops = sum(parts, (part) => part.flops);
    this.bytes = sum(parts, (part) => part.bytes);
  }

  get gflopsPerS() {
    return this.ms > 0 ? this.flops / this.ms / 1e6 : 0;
  }

  get gbPerS() {
    return this.ms > 0 ? this.bytes / this.ms / 1e6 : 0;
  }

  facts() {
    return [
      ["time", this.ms > 0 && duration(this.ms)],
      ["GFLOP/s", this.gflopsPerS > 0 && figures(this.gflopsPerS)],
      ["GB/s", this.gbPerS > 0 && figures(this.gbPerS)],
    ];
  }
}

/** Gives the keys their colours in the order in which they are asked for. */
function palette(colours) {
  const known = new Map();
  return (key) => {
    if (!known.has(key)) known.set(key, `var(--${colours[known.size] ?? "grey"})`);
    return known.get(key);
  };
}

const deviceColour = palette(["blue", "orange", "green", "purple", "pink", "teal"]);

class Trial {
  constructor(data) {
    this.data = data;
    this.ops = data.placement.map((op, index) => ({ ...op, index, steps: [] }));
    this.groups = data.groups.map((group, index) => {
      return { ...group, index, ops: group.ops.map((op) => this.ops[op]), steps: [] };
    });
    this.steps = data.steps.map((step) => ({ ...step, op: this.ops[step.op] }));
    this.shareOutSteps();
    for (const part of [...this.ops, ...this.groups]) part.cost = new Cost(part.steps);
    for (const group of this.groups) this.nameKernel(group);
    this.cost = new Cost(this.steps);
    this.running = this.ops.filter((op) => op.preferred);
    this.devices = [...groupedBy(this.running, (op) => op.preferred).keys()];
    this.kernels = [...groupedBy(this.steps, (step) => step.kernel)]
      .map(([name, steps]) => ({ name, steps, cost: new Cost(steps) }))
      .sort((a, b) => b.cost.ms - a.cost.ms);
    this.kernelColour = palette(["indigo", "teal", "gold", "pink", "green", "purple", "brown"]);
    for (const kernel of this.kernels) this.kernelColour(kernel.name);
  }

  /** A step goes to the next group that its op leads, or in a loop to the first again. */
  shareOutSteps() {
    const ledBy = groupedBy(this.groups, (group) => group.ops[0]);
    let at = 0;
    let start = 0;
    for (const step of this.steps) {
      step.start = start;
      start += step.ms;
      step.op?.steps.push(step);
      const groups = step.op && ledBy.get(step.op);
      if (!groups) continue;
      const ahead = groups.filter((group) => group.index >= at);
      const group = ahead.find((g) => g.kernels.includes(step.kernel)) ?? ahead[0] ?? groups[0];
      group.steps.push(step);
      at = group.index;
    }
  }

  /** A kernel may take another form for the shapes that it meets, and its steps tell which. */
  nameKernel(group) {
    const longest = (part) => largest(part.steps, (step) => step.ms)?.kernel;
    group.kernel = longest(group) ?? group.kernels[0]?.split(" ")[0];
    for (const op of group.ops) {
      op.kernel = longest(op) ?? group.kernel;
      if (op.steps.length === 0 && op !== group.ops[0]) op.fusedInto = group.ops[0];
    }
  }

  shareOf(cost) {
    return this.cost.ms > 0 ? cost.ms / this.cost.ms : 0;
  }
}

/** An op's type and its name. */
function opLabel(op) {
  return [html("b", {}, visible(op.operator)), " ", nameOf(op.name)];
}
