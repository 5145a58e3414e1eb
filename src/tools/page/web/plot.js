// Axes, and a plot that holds paths. Marks of one kind are one path, so there may be thousands.
"use strict";

/** From 0 to `high`, with ticks at round numbers. */
function linearAxis(title, high, format) {
  const rough = high / 6;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const values = Array.from({ length: Math.floor(high / step) + 1 }, (_, i) => i * step);
  const label = (value) => (value ? format(value).replace(/\.(\d*[1-9])?0*\b/, shortened) : "0");
  return { title, ticks: values.map((v) => [v, label(v)]), share: (value) => value / high };
}

function shortened(_, digits) {
  return digits ? `.${digits}` : "";
}

/** Whole powers of ten, from below the least of `values` to above the largest. */
function logAxis(title, values) {
  const low = Math.floor(Math.log10(largest(values, (value) => -value)) - 0.05);
  const high = Math.ceil(Math.log10(largest(values, (value) => value)) + 0.05);
  const isPlain = low >= -3 && high <= 5;
  const ticks = [];
  for (let power = low; power <= high; power += Math.ceil((high - low) / 10)) {
    const value = Number(`1e${power}`);
    ticks.push([value, isPlain ? value.toLocaleString("en") : powerOfTen(power)]);
  }
  const share = (value) => (Math.log10(value) - low) / (high - low);
  return { title, ticks, share, low: 10 ** low, high: 10 ** high };
}

class Plot {
  static WIDTH = 1100;
  static MARGIN = { left: 76, right: 24, top: 14, bottom: 46 };

  constructor(height, across, up) {
    const { left, right, top, bottom } = Plot.MARGIN;
    this.box = { left, top, right: Plot.WIDTH - right, bottom: height - bottom };
    const between = (from, to, share) => from + (to - from) * Math.min(Math.max(share, 0), 1);
    this.x = (value) => between(left, this.box.right, across.share(value));
    this.y = (value) => between(this.box.bottom, top, up.share(value));
    this.element = svg("svg", {
      class: "plot",
      viewBox: `0 0 ${Plot.WIDTH} ${height}`,
      role: "img",
      "aria-label": `${up.title} against ${across.title}`,
    });
    for (const [value, label] of across.ticks) {
      this.path({ class: "grid" }, `M${this.x(value)} ${top} V${this.box.bottom}`);
      this.text({ x: this.x(value), y: this.box.bottom + 17, "text-anchor": "middle" }, label);
    }
    for (const [value, label] of up.ticks) {
      this.path({ class: "grid" }, `M${left} ${this.y(value)} H${this.box.right}`);
      this.text({ x: left - 8, y: this.y(value) + 4, "text-anchor": "end" }, label);
    }
    const centred = { class: "title", "text-anchor": "middle" };
    this.text({ ...centred, x: (left + this.box.right) / 2, y: height - 6 }, across.title);
    const middle = (top + this.box.bottom) / 2;
    this.text({ ...centred, transform: `translate(12 ${middle}) rotate(-90)` }, up.title);
  }

  path(attributes, d) {
    this.element.append(svg("path", { ...attributes, d }));
  }

  text(attributes, content) {
    this.element.append(svg("text", attributes, content));
  }

  /** A dashed line across the plot, with its label at the right. */
  level(value, label) {
    const y = this.y(value);
    this.path({ class: "level" }, `M${this.box.left} ${y} H${this.box.right}`);
    this.text({ class: "label", x: this.box.right - 6, y: y - 6, "text-anchor": "end" }, label);
  }

  /** Each mark has its `x` and `y` in the plot, and a radius `r`. */
  dots(attributes, marks) {
    const half = (r, to) => `a${r} ${r} 0 1 0 ${to} 0`;
    const dot = ({ x, y, r }) => `M${x - r} ${y} ${half(r, 2 * r)} ${half(r, -2 * r)}`;
    this.path(attributes, marks.map(dot).join(""));
  }

  /** Rings the mark that is nearest to the pointer, and calls `tell(event, mark)`. */
  onNearest(marks, tell, distance = (mark, at) => Math.hypot(mark.x - at.x, mark.y - at.y)) {
    const ring = svg("circle", { class: "ring", r: 0 });
    this.element.append(ring);
    this.element.onmousemove = (event) => {
      const toPlot = this.element.getScreenCTM().inverse();
      const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(toPlot);
      const mark = largest(marks, (each) => -distance(each, at));
      fill(ring, { cx: mark.x, cy: mark.y, r: (mark.r ?? 1) + 3 }, []);
      tell(event, mark);
    };
    this.element.onmouseleave = () => {
      ring.setAttribute("r", 0);
      hideTip();
    };
  }
}
