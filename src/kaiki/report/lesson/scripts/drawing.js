// Elements, axes and marks. Text goes into the page only as text nodes.

const part = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

const SVG = part("lesson").querySelector("svg").namespaceURI;
const svg = (tag, attributes, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);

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
  return { ...powers, domain: [0, 1.2 * last], warp: Math.log1p, ticks };
}

const DIGIT_WIDTH = 6.4; // pixels, in the labels of the ticks
const FAR = 1e5; // pixels: a browser cannot draw a line that ends much further away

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
  const labelWidth = (axis, ticks) => DIGIT_WIDTH * largest([5, ...ticks.map((t) => axis.label(t).length)]);
  const yTicks = y.ticks(5);
  const left = 8 + labelWidth(y, yTicks);
  const top = 6;
  const width = size.width - left - 2;
  const height = size.height - top - 20;
  const xTicks = x.ticks(clamp(width / (labelWidth(x, x.ticks(5)) + 32), 2, 6));

  const share = ({ domain, warp }, value) => (warp(value) - warp(domain[0])) / (warp(domain[1]) - warp(domain[0]));
  const marks = svg("svg", { x: left, y: top, width, height });
  const plot = {
    left, top, width, height, x, y,
    place: ([a, b]) => [width * share(x, a), height * (1 - share(y, b))],
    add: (mark) => marks.appendChild(mark),
  };

  const labels = [];
  for (const tick of xTicks) {
    const at = width * share(x, tick);
    const half = (DIGIT_WIDTH * x.label(tick).length) / 2;
    const centre = Math.min(left + at, size.width - half);
    labels.push(svg("text", { class: "x-tick", x: centre, y: size.height - 5, "text-anchor": "middle" }, x.label(tick)));
    plot.add(svg("path", { class: "grid", d: `M${at},0V${height}` }));
  }
  for (const tick of yTicks) {
    const at = height * (1 - share(y, tick));
    labels.push(svg("text", { class: "y-tick", x: left - 5, y: top + at + 4, "text-anchor": "end" }, y.label(tick)));
    plot.add(svg("path", { class: "grid", d: `M0,${at}H${width}` }));
  }
  const edge = svg("path", { class: "edge", d: `M${left},${top}h${width}v${height}h${-width}z` });
  const picture = panel.querySelector(".plot > svg");
  picture.replaceChildren();
  const attributes = { viewBox: `0 0 ${size.width} ${size.height}`, "aria-label": `${title}: ${yTitle} by ${xTitle}` };
  fill(picture, attributes, [edge, marks, ...labels]);
  return plot;
}

/** Returns a pixel as text. One that is too far away is brought nearer, in the same direction. */
function pixel([x, y]) {
  const shrink = Math.min(1, FAR / Math.hypot(x, y));
  return `${(x * shrink).toFixed(1)},${(y * shrink).toFixed(1)}`;
}

const isDrawable = (place) => place.every(Number.isFinite);

/** Draws lines, each a list of points. A point with no value leaves a gap. */
function drawLines(plot, lines, style) {
  let d = "";
  for (const line of lines) {
    let command = "M";
    for (const place of line.map(plot.place)) {
      if (isDrawable(place)) d += command + pixel(place);
      command = isDrawable(place) ? "L" : "M";
    }
  }
  return plot.add(svg("path", { class: style, d }));
}

/** Each dot is a line of no length with round ends, so that thousands make only one element. */
const drawDots = (plot, points, style) => drawLines(plot, points.map((point) => [point, point]), style);

function drawCircle(plot, point, radius, style) {
  const [cx, cy] = plot.place(point);
  if (Math.hypot(cx, cy) < FAR) plot.add(svg("circle", { class: style, cx, cy, r: radius }));
}

/** Writes `rise` pixels above a place, or on its other side if there is no room. */
function drawLabel(plot, [x, y], text, rise) {
  const half = (DIGIT_WIDTH * text.length) / 2;
  const hasRoom = y - rise > 6 && y - rise < plot.height - 6;
  const place = { x: clamp(x, half + 3, plot.width - half), y: 4 + (hasRoom ? y - rise : y + rise) };
  plot.add(svg("text", { class: "label", ...place, "text-anchor": "middle" }, text));
}

function isInside(plot, [x, y]) {
  return x >= 0 && x <= plot.width && y >= 0 && y <= plot.height;
}

const FRAMES_IN_FULL = 1500; // of a path; later ones are drawn ever more sparsely
const FRAMES_WITH_DOTS = 30;
const LONG_TRAIL = 100; // frames: past this, a thick line would make a blot

/** Returns the frames from `first` to `last` that are worth drawing. */
function framesBetween(first, last) {
  const frames = [];
  for (let i = first; i < last; i += 1 + Math.floor((i - first) / FRAMES_IN_FULL) ** 2) frames.push(i);
  return [...frames, last];
}

/** Draws a path up to a frame, and the rest of it faintly. `pointAt` places each frame. */
function drawTrail(plot, path, frame, pointAt, role, join = (points) => points) {
  const behind = framesBetween(0, frame).map(pointAt);
  const ahead = framesBetween(frame, Math.max(frame, lastFrameInView(path))).map(pointAt);
  drawLines(plot, [join(ahead)], `ahead ${role}`);
  drawLines(plot, [join(behind)], `trail ${role} ${frame > LONG_TRAIL ? "long" : ""}`);
  drawDots(plot, behind.slice(0, FRAMES_WITH_DOTS), `stops ${role}`);
  drawCircle(plot, pointAt(frame), role === "main" ? 5.5 : 7, `here ${role}`);
}
