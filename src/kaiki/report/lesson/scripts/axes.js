// Elements, and plots with their axes. Text goes into the page only as text nodes.

const part = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);

const SVG = part("lesson").querySelector("svg").namespaceURI;
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(SVG, tag), attributes, children);

const RESOLVED = 1e-11; // of an axis's ends: floats could not mark a shorter axis

/** Returns [low, high] around the finite values, with a share of their extent to spare. */
function extent(values, margin = 0.06) {
  const finite = values.filter(Number.isFinite);
  const low = finite.length ? smallest(finite) : 0;
  const high = finite.length ? largest(finite) : 0;
  const size = Math.max(Math.abs(low), Math.abs(high));
  const room = high - low > RESOLVED * size ? margin * (high - low) : size / 10 || 1;
  return [low - room, high + room];
}

const span = ([low, high]) => high - low;

/** Returns about `count` round numbers in a range. */
function roundTicks([low, high], count) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const gap = power * [1, 2, 5, 10].find((factor) => 1.2 * factor * power >= rough);
  const first = Math.ceil(low / gap);
  return range(Math.floor(high / gap) - first + 1).map((i) => (first + i) * gap);
}

// An axis has a `domain`, the `warp` under which it is linear, its `ticks` and their `label`.
function linearAxis(domain, label = (x) => written(x, 12)) {
  return { domain, warp: (x) => x, ticks: (count) => roundTicks(domain, count), label };
}

function logAxis(domain) {
  const ticks = (count) => {
    const exponents = roundTicks(domain.map(Math.log10), count).filter(Number.isInteger);
    return exponents.map((exponent) => 10 ** exponent);
  };
  return { domain, warp: Math.log10, ticks, label: (x) => written(x) };
}

/** Logarithmic, but with a place for 0. */
function countingAxis(last) {
  const powers = logAxis([1, last]);
  const ticks = (count) => [0, ...powers.ticks(count).filter((x) => x > 1)];
  return { ...powers, domain: [0, 1.8 * last], warp: Math.log1p, ticks };
}

const DIGIT_WIDTH = 6.4; // pixels, in the labels of the ticks
const LINE_HEIGHT = 12;

function plotSize(panel) {
  const width = panel.querySelector(".plot").clientWidth || 320;
  return { width, height: Math.round(clamp(0.64 * width, 240, 320)) };
}

/** Clears a panel and draws its axes. Returns the plot, on which marks are then drawn. */
function startPlot(panel, { title, about, xTitle, yTitle, x, y }) {
  panel.querySelector("h3").textContent = title;
  panel.querySelector(".about").textContent = about;
  panel.querySelector(".x-title").textContent = xTitle;
  panel.querySelector(".y-title").textContent = yTitle;

  const size = plotSize(panel);
  const labelWidth = (axis, ticks) =>
    DIGIT_WIDTH * largest([5, ...ticks.map((t) => axis.label(t).length)]);
  const yTicks = y.ticks(5);
  const left = 8 + labelWidth(y, yTicks);
  const top = 6;
  const width = size.width - left - 2;
  const height = size.height - top - 20;
  const xTicks = x.ticks(clamp(width / (labelWidth(x, x.ticks(5)) + 24), 2.5, 6));

  const share = ({ domain, warp }, value) =>
    (warp(value) - warp(domain[0])) / (warp(domain[1]) - warp(domain[0]));
  const marks = svg("svg", { x: left, y: top, width, height });
  const plot = {
    left,
    top,
    width,
    height,
    x,
    y,
    labels: [], // the boxes of those written so far
    inked: [], // pixels that labels should not cover
    place: ([a, b]) => [width * share(x, a), height * (1 - share(y, b))],
    add: (mark) => marks.appendChild(mark),
  };

  const labels = drawTicks(plot, xTicks, yTicks);
  const edge = svg("path", { class: "edge", d: `M${left},${top}h${width}v${height}h${-width}z` });
  const picture = panel.querySelector(".plot > svg");
  picture.replaceChildren();
  const attributes = {
    viewBox: `0 0 ${size.width} ${size.height}`,
    "aria-label": `${title}: ${yTitle} by ${xTitle}`,
  };
  fill(picture, attributes, [edge, marks, ...labels]);
  return plot;
}

/** Draws the grid, and returns the numbers that go beside it. */
function drawTicks(plot, xTicks, yTicks) {
  const { left, top, width, height, x, y } = plot;
  const labels = [];
  for (const tick of xTicks) {
    const [at] = plot.place([tick, y.domain[0]]);
    if (at + (DIGIT_WIDTH * x.label(tick).length) / 2 > width) continue;
    labels.push(
      svg("text", { class: "x-tick", x: left + at, y: top + height + 15 }, x.label(tick)),
    );
    plot.add(svg("path", { class: "grid", d: `M${at},0V${height}` }));
  }
  for (const tick of yTicks) {
    const [, at] = plot.place([x.domain[0], tick]);
    labels.push(svg("text", { class: "y-tick", x: left - 5, y: top + at + 4 }, y.label(tick)));
    plot.add(svg("path", { class: "grid", d: `M0,${at}H${width}` }));
  }
  return labels;
}
