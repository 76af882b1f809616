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

// Where a label may stand beside its place, best first: below, above, right, left, and the corners.
const SIDES = [
  [0, 1],
  [0, -1],
  [1, 0],
  [-1, 0],
  [1, 1],
  [-1, 1],
  [1, -1],
  [-1, -1],
];
const INK_SPACING = 4; // pixels between the points that stand for a line

/** Notes that a line through some pixels is inked, so that labels keep off it. */
function reserve(plot, places) {
  const inside = places.map(([x, y]) => [clamp(x, 0, plot.width), clamp(y, 0, plot.height)]);
  inside.forEach(([x, y], i) => {
    const [lastX, lastY] = inside[i - 1] ?? [x, y];
    const count = Math.ceil(Math.hypot(x - lastX, y - lastY) / INK_SPACING) || 1;
    for (const share of range(count).map((k) => k / count)) {
      plot.inked.push([x + share * (lastX - x), y + share * (lastY - y)]);
    }
  });
}

/** Writes a label `gap` pixels from a place, on the side with the least ink. It never covers
 * another label, so draw the lines first and the most important label next. */
function drawLabel(plot, [across, down], text, gap) {
  const half = (DIGIT_WIDTH * text.length) / 2;
  const boxes = SIDES.map(([right, below]) => {
    const reach = gap / Math.hypot(right, below);
    const x = clamp(across + right * (reach + half), half + 3, plot.width - half);
    return { x, y: down + below * (reach + LINE_HEIGHT / 2), half };
  });
  const covers = (box, [x, y], margin) =>
    Math.abs(box.x - x) < box.half + margin && Math.abs(box.y - y) < LINE_HEIGHT;
  const isFree = (box) =>
    Math.abs(box.y - plot.height / 2) < (plot.height - LINE_HEIGHT) / 2 &&
    !covers(box, [across, down], 0) &&
    !plot.labels.some((other) => covers(box, [other.x, other.y], other.half));
  const free = boxes.filter(isFree);
  const inks = free.map((box) => plot.inked.filter((place) => covers(box, place, 2)).length);
  const best = free[inks.indexOf(smallest(inks))];
  if (!best) return;
  plot.labels.push(best);
  plot.add(svg("text", { class: "label", x: best.x, y: best.y + 4 }, text));
}

function isInside(plot, [x, y]) {
  return x >= 0 && x <= plot.width && y >= 0 && y <= plot.height;
}

const FRAMES_IN_FULL = 1500; // of a path; later ones are drawn ever more sparsely
const DOT_SPACING = 6; // pixels: the dots of shorter steps would merge
const FRAMES_WITH_DOTS = 60;
const TANGLED = 4; // widths of the plot: on a longer path, a thick line would make a blot

/** Returns the frames from `first` to `last` that are worth drawing. */
function framesBetween(first, last) {
  const frames = [];
  const stride = (i) => 1 + Math.floor((i - first) / FRAMES_IN_FULL) ** 2;
  for (let i = first; i < last; i += stride(i)) frames.push(i);
  return [...frames, last];
}

/** Draws a path up to a frame, and the rest of it faintly. `pointAt` places each frame. */
function drawTrail(plot, path, frame, pointAt, role, join = (points) => points) {
  const behind = framesBetween(0, frame).map(pointAt);
  const ahead = framesBetween(frame, Math.max(frame, lastFrameInView(path))).map(pointAt);
  const places = behind.map(plot.place);
  const strides = places.map((place, i) => distance(place, places[i - 1] ?? place));
  const isTangled = strides.reduce((a, b) => a + b) > TANGLED * plot.width;
  drawLines(plot, [join(ahead)], `ahead ${role}`);
  drawLines(plot, [join(behind)], `trail ${role} ${isTangled ? "tangled" : ""}`);
  const isApart = (_, i) => i === 0 || strides[i] >= DOT_SPACING;
  drawDots(plot, behind.slice(0, FRAMES_WITH_DOTS).filter(isApart), `stops ${role}`);
  reserve(plot, join(behind).map(plot.place));
  drawCircle(plot, pointAt(frame), role === "main" ? 5.5 : 7, `here ${role}`);
}
