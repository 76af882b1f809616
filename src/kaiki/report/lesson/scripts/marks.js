// Lines, dots, labels and trails on a plot.

const FAR = 1e5; // pixels: a browser cannot draw a line that ends much further away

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
const drawDots = (plot, points, style) =>
  drawLines(
    plot,
    points.map((point) => [point, point]),
    style,
  );

function drawCircle(plot, point, radius, style) {
  const [cx, cy] = plot.place(point);
  if (Math.hypot(cx, cy) < FAR) plot.add(svg("circle", { class: style, cx, cy, r: radius }));
}

/** Writes `rise` pixels above a place, or further out or on its other side if there is no room. */
function drawLabel(plot, [across, down], text, rise) {
  const half = (DIGIT_WIDTH * text.length) / 2;
  const x = clamp(across, half + 3, plot.width - half);
  const heights = [1, 1.8, -1, -1.8].map((times) => down - times * rise);
  const inside = heights.filter((y) => y > LINE_HEIGHT / 2 && y < plot.height - LINE_HEIGHT / 2);
  const covers = (y, other) =>
    Math.abs(y - other.y) < LINE_HEIGHT && Math.abs(x - other.x) < half + other.half;
  const y = inside.find((each) => !plot.labels.some((other) => covers(each, other)));
  if (y === undefined) return;
  plot.labels.push({ x, y, half });
  plot.add(svg("text", { class: "label", x, y: y + 4 }, text));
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
  for (let i = first; i < last; i += 1 + Math.floor((i - first) / FRAMES_IN_FULL) ** 2)
    frames.push(i);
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
