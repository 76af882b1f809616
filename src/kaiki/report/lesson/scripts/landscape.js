// The cost over one or two coefficients, with the paths across it and the gradient's arrow.

const ARROW_LENGTH = 42; // pixels

/** Returns the plot. `domains`, if given, keeps the axes still while a start is dragged. */
function drawLandscape(shown, lead, { pair, isZoomed, domains }) {
  const panel = part("landscape");
  const { columns } = lead.run;
  const space = spaces[columns];
  const framed = pointsToFrame(shown, lead, isZoomed);
  const [xDomain, yDomain] = domains ?? findDomains(panel, framed, columns, pair);
  const isCurve = pair.length === 1;
  const plot = startPlot(panel, {
    ...describeLandscape(pair),
    xTitle: nameAxis(pair[0], columns),
    yTitle: isCurve ? nameCost() : nameAxis(pair[1], columns),
    x: linearAxis(xDomain),
    y: linearAxis(yDomain),
  });

  if (isCurve) {
    drawLines(plot, [sampleCurve(space, xDomain)], "curve");
  } else {
    const base = sliceBase(lead, pair);
    drawContours(plot, panel.querySelector("canvas"), space.slice(base, pair), [
      columns,
      pair,
      base,
    ]);
  }

  const project = (point, cost) => [point[pair[0]], isCurve ? cost : point[pair[1]]];
  for (const { run, path, frame, role } of shown) {
    const pointAt = (i) => project(pointsOn(columns, run, path)[i], path.costs[i]);
    drawTrail(plot, path, frame, pointAt, role);
  }
  drawMinima(plot, space, project);
  drawArrow(plot, lead, project);
  const starts = lead.run.paths.map((path) => plot.place(project(path.points[0], path.costs[0])));
  return { ...plot, starts: labelStarts(plot, lead.run, starts, isZoomed) };
}

/** Returns a point of the plane in view. It changes only with what is not on the axes. */
function sliceBase({ run, path, frame }, pair) {
  const centre = spaces[run.columns].optimum ?? ownRun.starts[0];
  return path.points[frame].map((x, j) => (pair.includes(j) ? centre[j] : x));
}

const nameCost = () => (isTable ? `Cost ${costSymbol}` : "Value f");

function nameAxis(j, columns) {
  if (!isTable) return symbols[j];
  return `${symbols[j]}: ${problem.names[j]}${columns === "raw" ? "" : ` (${columns})`}`;
}

function describeLandscape(pair) {
  const subject = isTable ? "cost" : "function";
  const use = problem.isLive
    ? " The arrow points downhill, against the gradient. Drag the ring to move the start."
    : "";
  if (pair.length === 1)
    return { title: `The ${subject}'s curve`, about: `Each step moves along it.${use}` };
  let about =
    `Each contour joins points of equal ${isTable ? "cost" : "value"}, and bluer is ` +
    `lower.${use}`;
  if (dimension > 2 || problem.termCount) {
    const held = problem.isLive
      ? "this step's values, so the contours centre on the minimum only once those arrive"
      : "the end";
    about += ` The other ${isTable ? "coefficients" : "variables"} are held at ${held}.`;
  }
  return { title: `The ${subject}'s contours`, about };
}

function drawMinima(plot, space, project) {
  const marks = isTable
    ? [{ point: space.optimum, cost: leastCost, name: "minimum" }]
    : minima.map((each) => ({ ...each, name: isLowest(each) ? "lowest found" : "local minimum" }));
  for (const { point, cost, name } of marks) {
    const place = plot.place(project(point, cost));
    if (!isInside(plot, place)) continue;
    plot.add(svg("path", { class: "minimum", d: `M${pixel(place)}m-5,-5l10,10m0,-10l-10,10` }));
    drawLabel(plot, place, name, -17);
  }
}

/** The arrow points along −∇J. Its length is fixed, because the gradient's soon vanishes. */
function drawArrow(plot, { run, path, frame: inView }, project) {
  if (!problem.isLive) return;
  // At the bottom there is no slope, so the arrow goes back to the start.
  const hasEnded = path.status === "converged" && inView === path.steps.length - 1;
  const frame = hasEnded ? 0 : inView;
  const point = path.points[frame];
  const gradient = spaces[run.columns].gradient(point);
  const [dx, dy] = project(
    gradient.map((slope) => -slope),
    -dot(gradient, gradient),
  );
  const perUnit = ({ domain: [low, high] }, pixels) => pixels / (high - low);
  const angle = Math.atan2(-dy * perUnit(plot.y, plot.height), dx * perUnit(plot.x, plot.width));
  const from = plot.place(project(point, path.costs[frame]));
  if (!(dx || dy) || !Number.isFinite(angle) || !isInside(plot, from)) return;

  const transform = `translate(${pixel(from)}) rotate(${(angle * 180) / Math.PI})`;
  plot.add(svg("path", { class: "arrow", transform, d: `M7,0H${ARROW_LENGTH}m-7,-4l7,4l-7,4` }));
}

/** Returns where each start's ring goes. Out of view it is at the edge, or when zoomed nowhere. */
function labelStarts(plot, run, places, isZoomed) {
  return places.map(([x, y], i) => {
    if (!isDrawable([x, y]) || (isZoomed && !isInside(plot, [x, y]))) return null;
    const place = [clamp(x, 0, plot.width), clamp(y, 0, plot.height)];
    const hasFailed = !isTable && run.paths[i].status === "diverged";
    drawLabel(plot, place, hasFailed ? "start: diverged" : "start", 21);
    return place;
  });
}
