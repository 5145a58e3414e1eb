// The roofline, memory over time, and error by depth.
"use strict";

function stepLabel(step) {
  return step.op ? opLabel(step.op) : step.kernel;
}

function drawRoof(plot, across, up, { device, gflops_per_s: peak, gb_per_s: bandwidth }) {
  const from = Math.max(across.low, up.low / bandwidth);
  const [x, y] = [plot.x(from), plot.y(from * bandwidth)];
  const [ridge, top] = [plot.x(peak / bandwidth), plot.y(peak)];
  const style = `--colour: ${deviceColour(device)}`;
  plot.path({ class: "roof", style }, `M${x} ${y} L${ridge} ${top} H${plot.box.right}`);
  const label = `${device}: ${figures(bandwidth)} GB/s, up to ${figures(peak)} GFLOP/s`;
  const place = { x: plot.box.left + 8, y: top + 4 }; // No dot is that fast with so little to do.
  plot.text({ class: "label", style, ...place }, label);
}

function drawRoofline(trial) {
  const groups = trial.groups.filter(({ cost }) => cost.gflopsPerS > 0 && cost.gbPerS > 0);
  if (groups.length === 0) {
    return setSection("roofline", "Roofline", "No step that was timed counts its arithmetic.");
  }
  const { roofs } = trial.data;
  const intensityOf = ({ cost }) => cost.flops / cost.bytes;
  const around = (value) => [value / 2, value * 1.2];
  const across = logAxis("FLOP for each byte", [
    ...groups.map(intensityOf),
    ...roofs.flatMap((roof) => around(roof.gflops_per_s / roof.gb_per_s)),
  ]);
  const up = logAxis("GFLOP/s", [
    ...groups.map(({ cost }) => cost.gflopsPerS),
    ...roofs.flatMap((roof) => around(roof.gflops_per_s)),
  ]);
  const plot = new Plot(400, across, up);
  const longest = largest(groups, ({ cost }) => cost.ms).cost.ms;
  const marks = groups.map((group) => ({
    group,
    x: plot.x(intensityOf(group)),
    y: plot.y(group.cost.gflopsPerS),
    r: 2.5 + (groups.length > 500 ? 3 : 7) * Math.sqrt(group.cost.ms / longest),
  }));
  // With several roofs, it matters most which one a dot lies under.
  const [key, colourOf] =
    roofs.length > 1 ? ["device", deviceColour] : ["kernel", trial.kernelColour];
  const kinds = [...groupedBy(marks, ({ group }) => group[key])];
  for (const [kind, alike] of kinds) {
    plot.dots({ class: "dots", style: `--colour: ${colourOf(kind)}` }, alike);
  }
  for (const roof of roofs) drawRoof(plot, across, up, roof);
  plot.onNearest(marks, (event, { group }) =>
    showTip(event, opLabel(group.ops[0]), [
      ["kernel", group.kernel],
      ...group.cost.facts(),
      ["FLOP a byte", figures(intensityOf(group))],
    ]),
  );
  setSection(
    "roofline",
    "Roofline",
    "A dot for each group, the larger the longer it takes. One far below the roof has room to " +
      "speed up. The roof is what the planner measured for a norm and for a matmul, so a group " +
      "that stays in a nearer cache, or that skips multiplies, can pass it.",
    html("p", { class: "legend" }, kinds.map(([kind]) => swatch(colourOf(kind), kind))),
    plot.element,
  );
}

function drawMemory(trial) {
  const total = (step) => step.live_bytes + step.scratch_bytes;
  const peak = largest(trial.steps, total);
  if (!peak || total(peak) === 0) {
    return setSection("memory", "Memory over time", "No step that was timed uses an arena.");
  }
  const reserved = trial.data.memory_bytes;
  const plot = new Plot(
    280,
    linearAxis("Time into a run", trial.cost.ms, duration),
    linearAxis("Memory", 1.15 * Math.max(total(peak), reserved), byteSize),
  );
  const area = (colour, bytesOf) => {
    const treads = trial.steps.map((s) => `V${plot.y(bytesOf(s))} H${plot.x(s.start + s.ms)}`);
    const outline = `M${plot.x(0)} ${plot.y(0)} ${treads.join(" ")} V${plot.y(0)} Z`;
    plot.path({ fill: colour }, outline);
  };
  area("var(--gold)", total);
  area("var(--indigo)", (step) => step.live_bytes);
  if (reserved >= total(peak)) plot.level(reserved, `${byteSize(reserved)} reserved on the CPU`);

  const marks = trial.steps.map((step) => {
    return { step, x: plot.x(step.start + step.ms / 2), y: plot.y(total(step)) };
  });
  const tell = (event, { step }) =>
    showTip(event, stepLabel(step), [
      ["activations", byteSize(step.live_bytes)],
      ["scratch", byteSize(step.scratch_bytes)],
      ["time", duration(step.ms)],
    ]);
  const distance = ({ step }, at) =>
    Math.max(plot.x(step.start) - at.x, at.x - plot.x(step.start + step.ms));
  plot.onNearest(marks, tell, distance);
  setSection(
    "memory",
    "Memory over time",
    [
      `The peak is ${byteSize(total(peak))}, during `,
      stepLabel(peak),
      ". Weights, inputs, outputs and what passes between devices or round a loop are not counted.",
    ],
    html(
      "p",
      { class: "legend" },
      swatch("var(--indigo)", "activations that are still needed"),
      swatch("var(--gold)", "the step's scratch"),
    ),
    plot.element,
  );
}

function errorPlot({ tolerance, findings }, tensors) {
  const errors = tensors.flatMap((tensor) => [tensor.error, tensor.own_error]);
  const drawable = [tolerance, ...errors].filter((error) => error > 0 && error < Infinity);
  const up = logAxis("Relative error", drawable.length > 0 ? drawable : [1]);
  const depth = (count) => (Number.isInteger(count) ? count.toLocaleString("en") : "");
  const plot = new Plot(320, linearAxis("Tensors, in source order", tensors.length + 1, depth), up);
  const marksOf = (valueOf, r) =>
    tensors.map((tensor, i) => ({ tensor, x: plot.x(i + 1), y: plot.y(valueOf(tensor)), r }));

  const r = tensors.length > 500 ? 1.6 : 3;
  const own = marksOf((tensor) => tensor.own_error, r).filter((mark) => !Number.isNaN(mark.y));
  plot.dots({ class: "dots", style: "--colour: var(--gold)" }, own);
  const marks = marksOf((tensor) => (Number.isNaN(tensor.error) ? Infinity : tensor.error), r);
  plot.path({ class: "trace" }, `M${marks.map(({ x, y }) => `${x} ${y}`).join(" L")}`);
  if (tolerance > 0) plot.level(tolerance, `tolerance, ${scientific(tolerance)}`);
  const found = findings.map(({ tensor }) => ({ ...marks[tensor], r: 5 }));
  plot.dots({ fill: "var(--red)" }, found);

  const tell = (event, { tensor }) =>
    showTip(event, opLabel(tensor), [
      ["error", scientific(tensor.error)],
      ["its own", !Number.isNaN(tensor.own_error) && scientific(tensor.own_error)],
      ["inherited", !Number.isNaN(tensor.inherited_error) && scientific(tensor.inherited_error)],
    ]);
  plot.onNearest(marks, tell, (mark, at) => Math.abs(mark.x - at.x));
  return plot.element;
}

function drawErrors(trial) {
  const title = "Error by depth";
  const { errors: comparison, why_no_errors: why = "--no-compare was given" } = trial.data;
  if (!comparison) return setSection("errors", title, `It was not measured: ${visible(why)}.`);
  const tensors = comparison.tensors.map((tensor) => ({
    ...tensor,
    error: Number(tensor.error),
    own_error: Number(tensor.own_error),
    inherited_error: Number(tensor.inherited_error),
  }));
  const verdicts = comparison.findings.map(({ message }) =>
    html("p", { class: "trouble" }, visible(message)),
  );
  const outputs = comparison.outputs.map(({ name, error }, index) => [
    index > 0 && ", ",
    `${scientific(Number(error))} for `,
    nameOf(name),
  ]);
  setSection(
    "errors",
    title,
    [
      ["Holds ", html("b", {}, visible(comparison.candidate))],
      [" against ", html("b", {}, visible(comparison.baseline))],
      ". An error is the L2 norm of the difference, over the baseline's.",
      outputs.length > 0 && [" At the end it is ", outputs, "."],
    ],
    verdicts,
    noteList(comparison.notes),
    tensors.length > 0 && [
      html(
        "p",
        { class: "legend" },
        swatch("var(--indigo)", "all of the error"),
        swatch("var(--gold)", "the op's own, given the baseline's operands"),
        html("span", { class: "faint" }, "Zero lies on the bottom edge, and infinity on the top."),
      ),
      errorPlot(comparison, tensors),
    ],
  );
}
