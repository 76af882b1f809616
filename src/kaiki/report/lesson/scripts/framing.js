// Which part of the cost the landscape shows. Its axes follow the runs in view.

const CURVE_POINTS = 240;
const LEAST_ROOM = 0.3; // around the optimum, as a share of the farthest that the run travels
const TICK_ROOM = [42, 26]; // pixels of a panel's width and height that the ticks usually take
const NEARBY = 4; // a diverged start is framed if it is within this many times the others' extent

/** Returns the one or two coefficients along which the user's run has furthest to go. */
function choosePair() {
  if (problem.grid) return problem.grid.pair;
  const space = spaces[ownRun.columns];
  const travel = range(dimension).map((j) => {
    if (isTable) return Math.abs(ownRun.starts[0][j] - space.optimum[j]) * steepness(space, j);
    const values = ownRun.paths.flatMap((path) =>
      framesInView(path, 0).map((i) => path.points[i][j]),
    );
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
  const pixels = [width - TICK_ROOM[0], height - TICK_ROOM[1]];
  const perPixel = largest(domains.map((domain, i) => span(domain) / pixels[i]));
  return domains.map(([low, high], i) =>
    [-1, 1].map((side) => (low + high + side * perPixel * pixels[i]) / 2),
  );
}

/** An axis along which the run hardly moves still needs room for the contours. */
function roomAround(space, points, pair, j) {
  const centre = space.optimum ?? points[0];
  const weight = (k) => (isTable ? steepness(space, k) : 1);
  const travels = pair.flatMap((k) =>
    points.map((point) => Math.abs(point[k] - centre[k]) * weight(k)),
  );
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
