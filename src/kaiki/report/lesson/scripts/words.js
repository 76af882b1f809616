// What a run is, and what came of it, in plain words.

const NOT_SCALED = "The columns are not scaled";
const MANY_STEPS = 500;
const MOST_NAMED = 3; // variables, in a sentence
const SAME_MINIMUM = 1e-3; // two ends this close, relatively, are one minimum
const SAME_VALUE = 1e-7;
const PROBE = 1e-3; // how far beside an end, relatively, the function must be no lower

function nameRun(run) {
  const parts = [];
  if (isTable) parts.push(`${run.method} descent on ${run.columns} columns`);
  parts.push(run.rate === null ? "automatic rate" : `α = ${written(run.rate, 6)}`);
  if (run.momentum) parts.push(`β = ${run.momentum}`);
  return parts.join(", ");
}

/** Returns a cost, and for a table how far above the minimum it is. */
function describeCost(cost) {
  const value = `${costSymbol} = ${written(cost)}`;
  if (!isTable) return value;
  if (hasArrived(cost)) return `${value}, at the minimum`;
  const ratio = cost / leastCost;
  if (problem.near > problem.least) return `${value} (a perfect fit has 0)`;
  if (ratio < 2) return `${value}, ${written(100 * (ratio - 1), 2)}% above the minimum`;
  return `${value}, ${written(ratio, 3)} times the minimum`;
}

/** Returns what came of a run, to follow "It". */
function describeOutcome(run) {
  const steps = counted(lastStepOf(run), "step");
  const statuses = run.paths.map((path) => path.status);
  if (statuses.every((status) => status === "diverged")) return "diverges";
  if (statuses.includes("diverged")) return "diverges from some of the starts";
  if (statuses.every((status) => status === "converged")) {
    return isTable ? `reaches the minimum in ${steps}` : `comes to rest in ${steps}`;
  }
  if (!isTable) return `is still moving after ${steps}`;
  return `ends after ${steps} with ${describeCost(run.paths[0].costs.at(-1))}`;
}

const describeRun = (run) => judgeRate(run) + blameColumns(run);

function judgeRate(run) {
  const { limit, best } = findRates(run);
  const outcome = `This run ${describeOutcome(run)}.`;
  if (run.method === "stochastic") {
    const jumps = run.rate > limit ? " At this rate, some rows' steps overshoot." : "";
    return `${outcome} Each step follows one row, so the path wanders.${jumps}`;
  }
  if (run.rate >= limit && isTable) {
    return `${outcome} The rate is past the limit, so each step overshoots by more than the last.`;
  }
  if (run.rate >= limit) return `${outcome} The rate is too large to settle in the lowest minimum.`;
  if (run.rate < best / 5) return `${outcome} The rate is far below the best, so steps are short.`;
  if (run.rate > 0.9 * limit) return `${outcome} So near the limit, it zigzags across the valley.`;
  return outcome;
}

/** Returns a sentence that blames the raw columns, if they are what makes a run fail or crawl. */
function blameColumns(run) {
  const isStruggling = run.paths[0].status !== "converged" || lastStepOf(run) > MANY_STEPS;
  if (run.columns !== "raw" || !isStruggling || !needsScaling()) return "";
  const { limit } = findRates({ method: "batch", columns: "raw", momentum: 0 });
  const valley = `the cost is a valley ${written(condition("raw"), 2)} times as curved across as along`;
  const steep = `plain batch descent is stable only below α = ${written(roundDown(limit, 3))}`;
  const effects = condition("raw") > VALLEY ? `${valley}, and ${steep}` : steep;
  return ` ${NOT_SCALED}, so ${effects}.`;
}

// The minima of a function: those that Python found, and those that runs on this page find.
const minima = [];

function addMinimum({ point, cost }) {
  if (findMinimum(point)) return;
  minima.push({ point, cost });
  minima.sort((a, b) => a.cost - b.cost);
}

function findMinimum(point) {
  const isClose = (x, j) => Math.abs(x - point[j]) <= SAME_MINIMUM * (1 + Math.abs(x));
  return minima.find((minimum) => minimum.point.every(isClose));
}

/** Adds the ends of a run that no nearby point is below, along any axis or diagonal. */
function collectMinima(run) {
  for (const { status, points, costs } of run.paths) {
    const point = points.at(-1);
    const cost = costs.at(-1);
    const moved = (from, j, sign) => from.with(j, from[j] + sign * PROBE * (1 + Math.abs(from[j])));
    const around = (from) => range(dimension).flatMap((j) => [moved(from, j, 1), moved(from, j, -1)]);
    const isLower = (other) => spaces.raw.cost(other) < cost - 1e-13 * Math.abs(cost);
    if (status === "converged" && !around(point).flatMap(around).some(isLower)) {
      addMinimum({ point, cost });
    }
  }
}

function isLowest({ cost }) {
  return cost - minima[0].cost <= SAME_VALUE * (1 + Math.abs(cost));
}

/** Returns what came of one start of a function. */
function describeStart({ status, points, costs }, number) {
  const isShort = dimension <= MOST_NAMED;
  const from = isShort ? `From ${writtenPoint(points[0])}` : `From start ${number + 1}`;
  if (status === "diverged") return `${from} it diverged.`;
  const minimum = findMinimum(points.at(-1));
  const end = minimum ?? { point: points.at(-1), cost: costs.at(-1) };
  const place = `${isShort ? ` at ${writtenPoint(end.point)}` : ""}, where f = ${written(end.cost)}.`;
  if (minimum && isLowest(minimum)) return `${from} it reached the lowest minimum found${place}`;
  if (minimum) return `${from} it reached a local minimum${place}`;
  if (status === "converged") return `${from} it stopped on a peak or a saddle${place}`;
  return `${from} it had not settled. It ended${place}`;
}

/** Returns what the page cannot show, or shows only in part. */
function describeLimits() {
  if (problem.grid) {
    return "The page cannot run a Python function, so it shows only your run. Give the function as an expression to try other rates and starts.";
  }
  if (!problem.isLive) {
    return `With ${whole(problem.termCount)} terms the model is too large to run in the page, so it shows only your run.`;
  }
  const note = "Other runs than yours take the plain update, here in the page.";
  if (!isTable) return `${note} The limit of the rate holds near the lowest minimum. Far from it, a lower rate may diverge.`;
  return `${note} Its stochastic steps take one row each, at a constant rate. ${describeSample()}`;
}

function describeSample() {
  const held = problem.actual.length;
  if (held === problem.rowCount) return "";
  return `The points and the page's stochastic steps come from a random sample of ${whole(held)} of the ${whole(problem.rowCount)} rows. Costs and batch steps use them all.`;
}
