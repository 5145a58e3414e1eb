// The summary and the trials. Choosing a trial draws the sections under them.
"use strict";

function timeByKernel(trial) {
  if (trial.kernels.length === 0) return [];
  const stack = html("div", { class: "stack" });
  const legend = html("p", { class: "legend" }, html("span", { class: "faint" }, "Time by kernel"));
  for (const { name, cost } of trial.kernels) {
    const [share, colour] = [trial.shareOf(cost), trial.kernelColour(name)];
    stack.append(html("i", { style: `width: ${100 * share}%; background: ${colour}` }));
    legend.append(swatch(colour, `${name} ${percent(share)}`));
  }
  return [stack, legend];
}

function drawSummary(report, trial) {
  const file = report.package.replace(/\/+$/, "").split("/").at(-1);
  document.title = `${visible(file)} · Pippin report`;
  const shapes = Object.entries(report.input_shapes);
  const inputs = shapes
    .slice(0, 3)
    .map(([name, shape]) => [nameOf(name), ` [${shape.join(", ")}] · `]);
  if (shapes.length > 3) inputs.push(`${counted(shapes.length - 3, "more input")} · `);
  const setting = [
    report.isa,
    counted(report.threads, "thread"),
    `precision ${report.precision}`,
    `Pippin ${report.version}`,
  ];
  const { median_ms: ms, memory_bytes: bytes, compute_units: devices } = trial.data;
  const { flops } = trial.cost;
  const headlines = [
    [duration(ms), `for a run on ${devices}`],
    flops > 0 && [
      `${figures(flops / ms / 1e6)} GFLOP/s`,
      `over ${inUnits(flops, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"])}`,
    ],
    bytes > 0 && [byteSize(bytes), "of working memory on the CPU"],
    [counted(trial.running.length, "op"), `in ${counted(trial.steps.length, "timed step")}`],
  ];
  const headline = ([value, label]) => html("div", {}, html("b", {}, value), label);
  const notes = [...trial.data.notes];
  if (trial.data.why_no_steps) notes.push(`its steps were not timed: ${trial.data.why_no_steps}`);
  document.getElementById("summary").replaceChildren(
    html("h1", {}, nameOf(file)),
    html("p", { class: "lead" }, inputs, setting.join(" · ")),
    html("div", { class: "headlines" }, headlines.filter(Boolean).map(headline)),
    ...timeByKernel(trial),
    ...noteList(notes),
  );
}

function trialRow(trial, isChosen, choose) {
  const { data } = trial;
  const shares = [...groupedBy(trial.running, (op) => op.preferred)].map(([device, ops]) =>
    swatch(deviceColour(device), `${device}, ${counted(ops.length, "op")}`),
  );
  const numbers = [
    duration(1000 * data.load_compile_s),
    duration(data.first_predict_ms),
    html("b", {}, duration(data.median_ms)),
    duration(largest(data.samples_ms, (ms) => -ms)),
    `${data.samples_ms.length}`,
    byteSize(data.memory_bytes),
  ];
  const outputs = [
    data.finite ? "finite" : html("b", { class: "bad" }, "not finite"),
    data.repeatable ? ", repeatable" : ", not repeatable",
  ];
  return html(
    "tr",
    { class: isChosen ? "chosen" : "", onclick: choose },
    html("td", {}, html("button", { "aria-pressed": isChosen }, visible(data.compute_units))),
    numbers.map((number) => html("td", { class: "number" }, number)),
    html("td", {}, outputs),
    html("td", {}, shares),
  );
}

function drawTrials(trials, chosen, choose) {
  const numbers = ["Load", "First run", "Median", "Fastest", "Runs", "Memory"];
  const header = [
    html("th", {}, "Devices"),
    numbers.map((title) => html("th", { class: "number" }, title)),
    ["Outputs", "Ran on"].map((title) => html("th", {}, title)),
  ];
  const rows = trials.map((trial) => trialRow(trial, trial === chosen, () => choose(trial)));
  setSection(
    "trials",
    "Trials",
    trials.length > 1
      ? "Choose one to see its graph, ops and charts below."
      : "Give --devices more than once for more of them.",
    html("div", { class: "list" }, html("table", {}, html("tr", {}, header), rows)),
  );
}

function drawPage(report) {
  const trials = report.trials.map((data) => new Trial(data));
  const choose = (trial) => {
    drawTrials(trials, trial, choose);
    drawSummary(report, trial);
    for (const draw of [drawGraph, drawOps, drawRoofline, drawMemory, drawErrors]) draw(trial);
  };
  choose(trials[0]);
}

drawPage(JSON.parse(document.getElementById("data").textContent));
