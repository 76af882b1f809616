// The model at the step in view: its line through the rows, or else its predictions.

const MOST_RESIDUALS = 80;
const MOST_PREDICTIONS = 300;
const FLATTENING = 10; // an axis this many times as long as the rows need makes them look flat
const LEVEL_COLOURS = ["#009e73", "#cc79a7", "#8a8f98", "#c9a800", "#8c6bd9", "#a0673c"];

/** `shown` lists each path on the charts as { run, path, frame, role }, with the main run last. */
function drawModelChart(shown) {
  const panel = part("model-chart");
  const main = shown.at(-1);
  const plot = problem.curve ? drawCurves(panel, shown) : drawPredictions(panel, shown);
  const row = findUsedRow(main.run, main.path, main.frame);
  if (row === undefined) return;
  const point = problem.curve
    ? [problem.curve.rowX[row], problem.actual[row]]
    : [problem.actual[row], predict(main, "rows")[row]];
  drawCircle(plot, point, 8, "used");
  drawLabel(plot, plot.place(point), "row just used", 12);
}

/** Returns the predictions for a space's "rows" or "curveRows". */
function predict({ run, path, frame }, rows) {
  if (path.predictions) return path.predictions[frame]; // Python's, for a model too large to run
  return multiply(spaces[run.columns][rows], path.points[frame]);
}

/** Returns the predictions that the axis must hold, as a list for each path. The step before is
 * among them, so that an overshoot does not shake the axis. */
function predictionsInView(shown, rows) {
  const main = shown.at(-1);
  const isOvershooting = main.path.status === "diverged" && main.frame > 0;
  const before = isOvershooting ? [{ ...main, frame: main.frame - 1 }] : [];
  const others = shown.filter(({ path, frame }) => path.costs[frame] <= path.costs[0]);
  return [main, ...before, ...others].map((each) => predict(each, rows));
}

/** Returns up to `count` of the rows, evenly spread. */
function someRows(count) {
  const total = problem.actual.length;
  return range(Math.min(count, total)).map((i) => Math.floor(i * Math.max(1, total / count)));
}

function drawRows(plot, points, style, crowd) {
  const dots = drawDots(plot, points, `rows ${style}`);
  dots.style.strokeWidth = clamp(36 / Math.sqrt(crowd), 3.5, 8);
  for (const point of points) reserve(plot, [plot.place(point)]);
  return dots;
}

function drawCurves(panel, shown) {
  const { curve, actual } = problem;
  const main = shown.at(-1);
  const noun = curve.isLine ? "line" : "curve";
  const residuals =
    actual.length > MOST_RESIDUALS ? `residuals of ${MOST_RESIDUALS} rows` : "residuals";
  const heights = extent([actual, ...predictionsInView(shown, "curveRows")].flat());
  const isFlattened = span(heights) > FLATTENING * span(extent(actual));
  const remark = isFlattened ? ` The rows look flat, because the ${noun} is so far from them.` : "";
  const plot = startPlot(panel, {
    title: `The ${noun}${curve.levels.length > 1 ? "s" : ""} at this step`,
    about:
      `The vertical lines are the ${residuals}: how far the ${noun} misses each row. The dashed ` +
      `${noun} is the best fit.${remark}`,
    xTitle: curve.column,
    yTitle: problem.target,
    x: linearAxis(extent([...curve.x, ...curve.rowX]), curve.isDate ? isoDate : undefined),
    y: linearAxis(heights),
  });

  const predicted = predict(main, "rows");
  const stick = (row) => [actual[row], predicted[row]].map((y) => [curve.rowX[row], y]);
  drawLines(plot, someRows(MOST_RESIDUALS).map(stick), "residuals main");
  drawTableRows(panel, plot);

  const bySeries = (heights) =>
    [...new Set(curve.series)].map((series) =>
      curve.x.map((x, i) => [x, heights[i]]).filter((_, i) => curve.series[i] === series),
    );
  for (const each of shown) {
    const lines = bySeries(predict(each, "curveRows"));
    drawLines(plot, lines, `fit ${each.role}`);
    for (const line of lines) reserve(plot, line.map(plot.place));
  }
  const space = spaces[main.run.columns];
  drawLines(plot, bySeries(multiply(space.curveRows, space.optimum)), "guide");
  return plot;
}

/** Draws the rows, with a colour and a key for each level of a category. */
function drawTableRows(panel, plot) {
  const { rowX, rowLevels, levels } = problem.curve;
  const points = rowX.map((x, row) => [x, problem.actual[row]]);
  if (!rowLevels) return drawRows(plot, points, "", points.length);
  const key = levels.map((name, level) => {
    const members = points.filter((_, row) => rowLevels[row] === level);
    drawRows(plot, members, "", points.length).style.stroke = LEVEL_COLOURS[level];
    return html("span", { style: `--colour: ${LEVEL_COLOURS[level]}` }, name);
  });
  panel.querySelector(".levels").replaceChildren(...key);
}

function drawPredictions(panel, shown) {
  const { actual, target } = problem;
  const rows = someRows(MOST_PREDICTIONS);
  const drawn = (values) => rows.map((row) => values[row]);
  const share =
    rows.length < problem.rowCount
      ? ` (${rows.length} of ${whole(problem.rowCount)} are drawn)`
      : "";
  const plot = startPlot(panel, {
    title: "The predictions at this step",
    about:
      `Each dot is a row${share}. On the dashed line it would be predicted exactly. The ` +
      "vertical lines are residuals.",
    xTitle: `Actual ${target}`,
    yTitle: `Predicted ${target}`,
    x: linearAxis(extent(drawn(actual))),
    y: linearAxis(extent([actual, ...predictionsInView(shown, "rows")].flatMap(drawn))),
  });
  const sticks = rows.filter((_, i) => i % Math.ceil(rows.length / MOST_RESIDUALS) === 0);
  for (const each of shown) {
    const predicted = predict(each, "rows");
    const point = (row) => [actual[row], predicted[row]];
    const stick = (row) => [point(row), [actual[row], actual[row]]];
    if (each.role === "main") drawLines(plot, sticks.map(stick), "residuals main");
    drawRows(plot, rows.map(point), each.role, rows.length / 3);
  }
  drawLines(plot, [plot.x.domain.map((x) => [x, x])], "guide");
  return plot;
}

const SAME_STEP = 1e-7; // relatively

/** Returns the row that a stochastic run used to reach a frame, if that can be known. */
function findUsedRow(run, path, frame) {
  if (run.method !== "stochastic" || frame === 0 || !problem.isLive) return undefined;
  if (!run.isRecord) return rowOfStep(path.steps[frame]);
  // Python's record names no rows, but only the right one gives the step that it took.
  const before = path.points[frame - 1];
  const move = path.points[frame].map((x, j) => x - before[j]);
  return range(problem.actual.length).find((row) => {
    const gradient = rowGradient(spaces[run.columns], row, before);
    const miss = move.map((x, j) => x + run.rate * gradient[j]);
    return Math.hypot(...miss) < SAME_STEP * Math.hypot(...move);
  });
}
