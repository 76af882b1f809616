// The cost over one or two coefficients, with the paths across it and the gradient's arrow.

const CURVE_POINTS = 240;
const ARROW_LENGTH = 42; // pixels
const LEAST_ROOM = 0.3; // around the optimum, as a share of the farthest that the run travels
const NEARBY = 4; // a diverged start is framed if it is within this many times the others' extent

/** Returns the one or two coefficients along which the user's run has furthest to go. */
function choosePair() {
  if (problem.grid) return problem.grid.pair;
  const space = spaces[ownRun.columns];
  const travel = range(dimension).map((j) => {
    if (isTable) return Math.abs(ownRun.starts[0][j] - space.optimum[j]) * steepness(space, j);
    const values = ownRun.paths.flatMap((path) => framesInView(path, 0).map((i) => path.points[i][j]));
    return largest(values) - smallest(values);
  });
  // The valleys that slow a descent lie between the columns, so the intercept gives way to them.
  const candidates = range(dimension).slice(problem.hasIntercept && dimension > 2 ? 1 : 0);
  const farthest = candidates.sort((a, b) => travel[b] - travel[a]);
  return farthest.slice(0, 2).sort((a, b) => a - b);
}

const steepness = (space, j) => Math.hypot(...space.root.map((row) => row[j]));

function framesInView(path, first) {
  const last = lastFrameInView(path);
  return framesBetween(Math.min(first, last), last);
}

/** Returns a path's points on some kind of column. They are converted only once. */
function pointsOn(columns, run, path) {
  path.pointsOn ??= {};
  path.pointsOn[columns] ??= path.points.map((point) => convert(point, run.columns, columns));
  return path.pointsOn[columns];
}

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
    const base = sliceBase(lead).with(pair[0], 0).with(pair[1], 0);
    const through = isTable ? base.with(pair[0], space.optimum[pair[0]]).with(pair[1], space.optimum[pair[1]]) : base;
    drawContours(plot, panel.querySelector("canvas"), space.slice(through, pair), [columns, pair, base]);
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

/** Returns the point at which the coefficients that are not on the axes are held. */
function sliceBase({ run, path, frame }) {
  if (isTable && !problem.isLive) return spaces[run.columns].optimum;
  return path.points[frame];
}

const nameCost = () => (isTable ? `Cost ${costSymbol}` : "Value f");

function nameAxis(j, columns) {
  if (!isTable) return symbols[j];
  return `${symbols[j]}: ${problem.names[j]}${columns === "raw" ? "" : ` (${columns})`}`;
}

function describeLandscape(pair) {
  const subject = isTable ? "cost" : "function";
  const use = problem.isLive ? " The arrow points downhill, against the gradient. Drag the ring to move the start." : "";
  if (pair.length === 1) return { title: `The ${subject}'s curve`, about: `Each step moves along it.${use}` };
  let about = `Each contour joins points of equal ${isTable ? "cost" : "value"}, and bluer is lower.${use}`;
  if (dimension > 2 || problem.termCount) {
    const held = problem.isLive ? "this step's values, so the contours shift as they move" : "the end";
    about += ` The other ${isTable ? "coefficients" : "variables"} are held at ${held}.`;
  }
  return { title: `The ${subject}'s contours`, about };
}

/** Returns the points that the axes must hold, on the main run's columns. */
function pointsToFrame(shown, lead, isZoomed) {
  const { columns } = lead.run;
  const points = isTable ? [spaces[columns].optimum] : [];
  if (!isTable && !isZoomed) points.push(...minima.map((minimum) => minimum.point));
  const strays = [];
  for (const { run, path, frame } of shown) {
    const isLead = path === lead.path;
    if (path.status === "diverged" && !isLead) {
      strays.push(pointsOn(columns, run, path)[0]);
      continue;
    }
    const previous = Math.max(0, frame - 1);
    const frames = [...framesInView(path, isZoomed ? previous : 0), previous, frame];
    points.push(...frames.map((i) => pointsOn(columns, run, path)[i]));
  }
  return { points, strays: isZoomed ? [] : strays };
}

function findDomains(panel, { points, strays }, columns, pair) {
  const space = spaces[columns];
  const domains = pair.map((j) => {
    const values = [...points.map((point) => point[j]), ...roomAround(space, points, pair, j)];
    const [low, high] = extent(values, 0);
    const isNearby = (x) => Math.abs(x - (low + high) / 2) < NEARBY * (high - low);
    return extent([...values, ...strays.map((point) => point[j]).filter(isNearby)], 0.12);
  });
  if (pair.length === 1) return [domains[0], findHeights(space, points)];
  if (!isTable || columns === "raw") return domains;
  // Scaled coefficients share one unit, so both axes get one scale, and round contours look round.
  const { width, height } = plotSize(panel);
  const pixels = [width - 42, height - 26];
  const perPixel = largest(domains.map(([low, high], i) => (high - low) / pixels[i]));
  return domains.map(([low, high], i) => [-1, 1].map((side) => (low + high + side * perPixel * pixels[i]) / 2));
}

/** An axis along which the run hardly moves still needs room for the contours. */
function roomAround(space, points, pair, j) {
  const centre = space.optimum ?? points[0];
  const weight = (k) => (isTable ? steepness(space, k) : 1);
  const travels = pair.flatMap((k) => points.map((point) => Math.abs(point[k] - centre[k]) * weight(k)));
  const room = (LEAST_ROOM * largest(travels)) / weight(j) || 1;
  return [centre[j] - room, centre[j] + room];
}

function sampleCurve(space, [low, high]) {
  const xs = range(CURVE_POINTS + 1).map((i) => low + ((high - low) * i) / CURVE_POINTS);
  return xs.map((x) => [x, space.cost([x])]);
}

/** Holds the curve between the points. Steep walls beyond them would flatten the hollows. */
function findHeights(space, points) {
  const xs = points.map(([x]) => x);
  const isOnePoint = smallest(xs) === largest(xs);
  const between = sampleCurve(space, isOnePoint ? extent(xs) : [smallest(xs), largest(xs)]);
  return extent([...between.map(([, y]) => y), ...points.map(space.cost)], 0.2);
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

/** The arrow has the direction of −∇J and a fixed length, because the gradient's own soon vanishes. */
function drawArrow(plot, { run, path, frame: inView }, project) {
  if (!problem.isLive) return;
  // At the bottom there is no slope, so the arrow goes back to the start.
  const hasEnded = path.status === "converged" && inView === path.steps.length - 1;
  const frame = hasEnded ? 0 : inView;
  const point = path.points[frame];
  const gradient = spaces[run.columns].gradient(point);
  const [dx, dy] = project(gradient.map((slope) => -slope), -dot(gradient, gradient));
  const perUnit = ({ domain: [low, high] }, pixels) => pixels / (high - low);
  const angle = Math.atan2(-dy * perUnit(plot.y, plot.height), dx * perUnit(plot.x, plot.width));
  const from = plot.place(project(point, path.costs[frame]));
  if (!(dx || dy) || !Number.isFinite(angle) || !isInside(plot, from)) return;

  const transform = `translate(${pixel(from)}) rotate(${(angle * 180) / Math.PI})`;
  plot.add(svg("path", { class: "arrow", transform, d: `M7,0H${ARROW_LENGTH}m-7,-4l7,4l-7,4` }));
}

/** Returns where each start's ring goes: at the edge if it is out of view, or nowhere when zoomed. */
function labelStarts(plot, run, places, isZoomed) {
  return places.map(([x, y], i) => {
    if (!isDrawable([x, y]) || (isZoomed && !isInside(plot, [x, y]))) return null;
    const place = [clamp(x, 0, plot.width), clamp(y, 0, plot.height)];
    const hasFailed = !isTable && run.paths[i].status === "diverged";
    drawLabel(plot, place, hasFailed ? "start: diverged" : "start", 21);
    return place;
  });
}
