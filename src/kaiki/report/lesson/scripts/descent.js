// The plain update, as Python takes it: v ← momentum·v − rate·gradient, and then θ ← θ + v.
//
// *Settings* are { method, columns, rate, momentum, starts, steps }. A *run* has those, and a path
// from each start. A *path* has a status, and for each frame its step, its point and its cost.

const BATCH_STEPS = 500; // unless the run arrives first, or more are asked for
const STOCHASTIC_EPOCHS = 10;
const STOCHASTIC_STEPS = [300, 1500]; // the least and the most, unless more are asked for
const SETTLING = 4; // steps × rate × curvature: by then the gap has shrunk to e⁻⁴ of itself
// A step takes about dimension² operations, and a run must not keep the reader waiting.
const MOST_STEPS = Math.min(100_000, Math.floor(5e7 / dimension ** 2));
const BLOW_UP = 1e12; // a cost that has grown this much will not come back
const ARRIVED = 0.01; // of `nearExcess`
const FLAT = 1e-7; // of a function's first slope
const SAME_COST = 1e-7; // relatively

const rowOfStep = (step) => problem.order[(step - 1) % problem.order.length];

/** Returns w·(h(x) − y)·x for one row, plus the ridge's gradient. */
function rowGradient(space, row, point) {
  const x = space.rows[row];
  const error = problem.weights[row] * (dot(x, point) - problem.actual[row]);
  return x.map((value, j) => error * value + (space.ridge ? dot(space.ridge[j], point) : 0));
}

function descend(settings) {
  return { ...settings, paths: settings.starts.map((start) => followPath(settings, start)) };
}

function followPath(settings, start, { stopsOnArrival = true } = {}) {
  const { method, rate, momentum } = settings;
  const space = spaces[settings.columns];
  const path = { status: "stopped", steps: [0], points: [start], costs: [space.cost(start)] };
  const firstSlope = Math.hypot(...space.gradient(start));
  const usualCost = Math.abs(path.costs[0]) + (isTable ? 0 : 1 + firstSlope);
  const lastStep = settings.steps ?? defaultSteps(settings);

  let point = start;
  let velocity = start.map(() => 0);
  for (let step = 1; step <= lastStep; step++) {
    const gradient =
      method === "batch" ? space.gradient(point) : rowGradient(space, rowOfStep(step), point);
    velocity = velocity.map((v, j) => momentum * v - rate * gradient[j]);
    point = point.map((x, j) => x + velocity[j]);
    const cost = space.cost(point);
    if (!Number.isFinite(cost)) return { ...path, status: "diverged" };

    path.steps.push(step);
    path.points.push(point);
    path.costs.push(cost);
    if (Math.abs(cost) > BLOW_UP * usualCost) return { ...path, status: "diverged" };
    const isSlow = momentum * Math.hypot(...velocity) <= FLAT * rate * firstSlope;
    const hasSettled = isTable
      ? path.costs.slice(momentum ? -3 : -1).every(hasArrived)
      : isSlow && Math.hypot(...gradient) <= FLAT * Math.min(firstSlope, 1);
    path.status = hasSettled && method === "batch" ? "converged" : "stopped";
    if (path.status === "converged" && stopsOnArrival) break;
  }
  // On a table, a batch run past the limit diverges however slowly its cost begins to grow.
  const isUnstable = isTable && method === "batch" && rate >= findRates(settings).limit;
  return isUnstable ? { ...path, status: "diverged" } : path;
}

function defaultSteps({ method, columns, rate }) {
  if (method === "batch") return BATCH_STEPS;
  const toSettle = Math.ceil(SETTLING / (rate * spaces[columns].flattest));
  return clamp(Math.max(toSettle, STOCHASTIC_EPOCHS * problem.rowCount), ...STOCHASTIC_STEPS);
}

const hasArrived = (cost) => cost - leastCost <= ARRIVED * nearExcess;

/** The user's run. Python's record of it may be thinned, so if the plain update takes the same
 * path, that fills in every step. */
function readOwnRun() {
  const { own } = problem;
  const starts = own.paths.map((path) => path.points[0]);
  const recorded = { ...own, starts, isOwn: true, isRecord: true };
  if (!problem.isLive || own.rate === null || own.paths.some(isTooLong)) return recorded;

  const paths = own.paths.map((path) => {
    const replayed = followPath({ ...own, steps: path.steps.at(-1) }, path.points[0], {
      stopsOnArrival: false,
    });
    return { ...replayed, status: path.status };
  });
  const agrees = own.paths.every((path, i) => hasSameCosts(path, paths[i]));
  return agrees ? { ...recorded, paths, isRecord: false } : recorded;
}

const isTooLong = (path) => path.steps.at(-1) > MOST_STEPS;

function hasSameCosts(recorded, replayed) {
  const scale = isTable ? nearExcess : Math.abs(recorded.costs[0]);
  return recorded.costs.every((cost, frame) => {
    const difference = replayed.costs[recorded.steps[frame]] - cost;
    return Math.abs(difference) <= SAME_COST * (Math.abs(cost) + scale);
  });
}

/** Returns the last frame of a path that is not after the step. */
const frameAt = (path, step) => path.steps.findLastIndex((each) => each <= step);

function lowestPath(run) {
  const end = (path) => (path.status === "diverged" ? Infinity : path.costs.at(-1));
  return run.paths.reduce((a, b) => (end(b) < end(a) ? b : a));
}

const lastStepOf = (run) => largest(run.paths.map((path) => path.steps.at(-1)));
const rowsPerStep = (run) => (run.method === "batch" ? problem.rowCount : 1);

const GROWTH_IN_VIEW = 6; // a diverging path is framed until its excess has grown this much
const OVERSHOOTS_IN_VIEW = 12;

/** Returns the last frame worth framing. A diverging path soon dwarfs everything else. */
function lastFrameInView({ status, costs }) {
  if (status !== "diverged") return costs.length - 1;
  const excess = Math.abs(costs[0] - (isTable ? leastCost : (problem.minima[0]?.cost ?? costs[0])));
  const scale = excess + (isTable ? nearExcess : Math.abs(costs[0]));
  const beyond = costs.findIndex((cost) => Math.abs(cost - costs[0]) > GROWTH_IN_VIEW * scale);
  return beyond < 0 ? costs.length - 1 : beyond - 1;
}

/** Returns the step to show first: the last, or for a diverging run an early overshoot. */
function restingStep(run) {
  const steps = run.paths.map((path) => {
    if (path.status !== "diverged") return path.steps.at(-1);
    const hasRisen = path.costs.findIndex((cost) => cost > path.costs[0]);
    const enough = Math.max(OVERSHOOTS_IN_VIEW, hasRisen);
    return path.steps[clamp(lastFrameInView(path), 1, enough)] ?? 0;
  });
  return largest(steps);
}
