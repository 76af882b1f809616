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
    const curve = sampleCurve(space, xDomain);
    drawLines(plot, [curve], "curve");
    reserve(plot, curve.map(plot.place));
  } else {
    const base = sliceBase(lead, pair);
    const key = [columns, pair, base];
    drawContours(plot, panel.querySelector("canvas"), space.slice(base, pair), key);
  }

  const project = (point, cost) => [point[pair[0]], isCurve ? cost : point[pair[1]]];
  for (const { run, path, frame, role } of shown) {
    const pointAt = (i) => project(pointsOn(columns, run, path)[i], path.costs[i]);
    if (path.status === "diverged" && path !== lead.path) {
      // It ends where it leaves the plot. Its later steps would cross out the other paths.
      const exit = path.steps.findIndex((_, i) => !isInside(plot, plot.place(pointAt(i))));
      drawTrail(plot, path, exit < 0 ? frame : Math.min(frame, exit), pointAt, `${role} diverged`);
    } else {
      drawTrail(plot, path, frame, pointAt, role);
    }
  }
  drawArrow(plot, lead, project);
  const starts = lead.run.paths.map((path) => plot.place(project(path.points[0], path.costs[0])));
  for (const start of starts) reserve(plot, [start]);
  drawMinima(plot, space, project);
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
  const height = isTable ? "cost" : "value";
  const use = problem.isLive
    ? " The arrow points downhill, against the gradient. Drag the ring to move the start."
    : "";
  if (pair.length === 1) {
    return { title: `The ${subject}'s curve`, about: `Each step moves along it.${use}` };
  }
  let about = `Each line joins points of equal ${height}. Bluer is lower.${use}`;
  if (dimension > 2 || problem.termCount) {
    const held = problem.isLive ? "this step's values, so the lines move" : "their best values";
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
    drawLabel(plot, place, name, 14);
  }
}

/** The arrow points along −∇J. Its length is fixed, because the gradient's soon vanishes. */
function drawArrow(plot, lead, project) {
  if (!problem.isLive) return;
  const { run, path } = lead;
  // At the bottom the arrow would point past the minimum, so it goes back to the start.
  const frame = hasReachedBottom(plot, lead, project) ? 0 : lead.frame;
  const point = path.points[frame];
  const gradient = spaces[run.columns].gradient(point);
  const downhill = gradient.map((slope) => -slope);
  const [dx, dy] = project(downhill, -dot(gradient, gradient));
  const right = (dx * plot.width) / span(plot.x.domain);
  const up = (dy * plot.height) / span(plot.y.domain);
  const angle = Math.atan2(-up, right);
  const from = plot.place(project(point, path.costs[frame]));
  if (!(dx || dy) || !Number.isFinite(angle) || !isInside(plot, from)) return;

  const transform = `translate(${pixel(from)}) rotate(${(angle * 180) / Math.PI})`;
  plot.add(svg("path", { class: "arrow", transform, d: `M7,0H${ARROW_LENGTH}m-7,-4l7,4l-7,4` }));
  const direction = [Math.cos(angle), Math.sin(angle)];
  reserve(plot, [from, from.map((x, axis) => x + ARROW_LENGTH * direction[axis])]);
}

/** Whether a path is at its end, and that is a minimum or too near one to tell them apart. */
function hasReachedBottom(plot, { run, path, frame }, project) {
  if (frame < path.steps.length - 1) return false;
  if (!isTable || path.status === "converged") return path.status === "converged";
  const here = plot.place(project(path.points[frame], path.costs[frame]));
  const bottom = plot.place(project(spaces[run.columns].optimum, leastCost));
  return distance(here, bottom) < ARROW_LENGTH / 2;
}

/** Returns where each start's ring goes. Out of view it is at the edge, or when zoomed nowhere. */
function labelStarts(plot, run, places, isZoomed) {
  return places.map(([x, y], i) => {
    if (!isDrawable([x, y]) || (isZoomed && !isInside(plot, [x, y]))) return null;
    const place = [clamp(x, 0, plot.width), clamp(y, 0, plot.height)];
    const hasFailed = !isTable && run.paths[i].status === "diverged";
    drawLabel(plot, place, hasFailed ? "start: diverged" : "start", 15);
    return place;
  });
}
