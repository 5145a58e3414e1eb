// Finds the blocks that a graph repeats, and lays its rows and edges out on rails.
"use strict";

const LONGEST_BLOCK = 1000;

/** The stretches in which each token equals the one `period` before it, for two periods or more. */
function periodicStretches(tokens) {
  const stretches = [];
  for (let period = 1; period <= Math.min(tokens.length / 2, LONGEST_BLOCK); ++period) {
    for (let start = 0, at = period; at <= tokens.length; ++at) {
      if (at < tokens.length && tokens[at] === tokens[at - period]) continue;
      const count = Math.floor((at - start) / period);
      if (count >= 2) stretches.push({ start, end: at, period, saved: (count - 1) * period });
      start = at - period + 1;
    }
  }
  return stretches;
}

/** Blocks of `count` times `period` keys that don't overlap. Those that save most rows go first. */
function findRepeats(keys) {
  const LEAST_SAVED = 3;
  const numbers = new Map(keys.map((key, index) => [key, index]));
  const stretches = periodicStretches(Int32Array.from(keys, (key) => numbers.get(key)));
  const taken = new Uint8Array(keys.length);
  const blocks = [];
  for (const { start: first, end, period } of stretches.sort((a, b) => b.saved - a.saved)) {
    for (let start = first, at = first; at <= end; ++at) {
      if (at < end && !taken[at]) continue;
      const count = Math.floor((at - start) / period);
      if ((count - 1) * period >= LEAST_SAVED) {
        blocks.push({ start, period, count });
        taken.fill(1, start, start + count * period);
      }
      start = at + 1;
    }
  }
  return blocks;
}

/** Moves each input to just before its first reader, and each output to just after its writer. */
function inReadingOrder(groups) {
  const place = groups.map((group) => group.index);
  for (const group of groups.toReversed()) {
    if (group.role === "output") {
      const writer = groups[group.reads.at(-1)];
      if (writer && writer.role !== "input") place[group.index] = writer.index + 0.25;
      continue;
    }
    for (const read of group.reads) {
      if (groups[read].role === "input") place[read] = group.index - 0.25;
    }
  }
  return groups.toSorted((a, b) => place[a.index] - place[b.index]);
}

/**
 * Gives each row a `lane`, for its dot and for the rail that carries its result down to its last
 * reader. `passing` lists the rails that go on past it. Returns how many lanes there are.
 */
function layRails(rows) {
  for (const row of rows) {
    row.lastReader = null;
    for (const source of row.sources) source.lastReader = row;
  }
  const lanes = [];
  for (const row of rows) {
    const ending = [...row.sources].filter((source) => source.lastReader === row);
    for (const source of ending) lanes[source.lane] = null;
    row.passing = lanes.filter(Boolean);
    if (!row.group) continue;
    const free = lanes.indexOf(null);
    row.lane = free < 0 ? lanes.length : free;
    lanes[row.lane] = row.lastReader ? row : null;
  }
  return lanes.length;
}
