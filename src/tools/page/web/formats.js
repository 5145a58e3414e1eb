// Numbers as text, and the small sums behind them.
"use strict";

/** Three figures, or all of a larger number's. */
function figures(value) {
  if (value < 0.001) return value === 0 ? "0" : "<0.001";
  if (value < 1) return value.toFixed(3);
  return value >= 999.5 ? Math.round(value).toLocaleString("en") : value.toPrecision(3);
}

function inUnits(value, units) {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; ++unit) value /= 1000;
  return `${unit === 0 && Number.isInteger(value) ? value : figures(value)} ${units[unit]}`;
}

function duration(ms) {
  return inUnits(ms * 1000, ["µs", "ms", "s"]);
}

function byteSize(bytes) {
  return inUnits(bytes, ["B", "kB", "MB", "GB", "TB"]);
}

function percent(share) {
  return share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function powerOfTen(exponent) {
  const raised = [...`${exponent}`].map((c) => (c === "-" ? "⁻" : "⁰¹²³⁴⁵⁶⁷⁸⁹"[c]));
  return `10${raised.join("")}`;
}

function scientific(value) {
  if (value === 0 || !Number.isFinite(value)) return value === Infinity ? "∞" : `${value}`;
  const [digits, exponent] = value.toExponential(1).split("e");
  return `${digits} × ${powerOfTen(Number(exponent))}`;
}

function sum(items, valueOf) {
  return items.reduce((total, item) => total + valueOf(item), 0);
}

/** The first item with the largest value, or undefined if there is none. */
function largest(items, valueOf) {
  return items.reduce((best, item) => (valueOf(item) > valueOf(best) ? item : best), items[0]);
}

/** A map from each key to its items, in the order in which the keys first appear. */
function groupedBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}
