// The minima of a function: those that Python found, and those that runs on this page find.

const SAME_MINIMUM = 1e-3; // two ends this close, relatively, are one minimum
const SAME_VALUE = 1e-7;
const NEGLIGIBLE = 1e-6; // a coordinate this small beside the others is written as 0
const ROUNDING = 1e-13; // of a value: a smaller difference may be rounding error
const PROBE = 1e-3; // how far beside an end, relatively, the function must be no lower

const minima = []; // lowest first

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
    const around = (from) =>
      range(dimension).flatMap((j) => [moved(from, j, 1), moved(from, j, -1)]);
    if (status !== "converged" || findMinimum(point)) continue;
    const rises = around(point)
      .flatMap(around)
      .map((other) => spaces.raw.cost(other) - cost);
    const rounding = ROUNDING * Math.abs(cost);
    const isPlateau = rises.every((rise) => rise === 0);
    if (!isPlateau && !rises.some((rise) => rise < -rounding)) addMinimum({ point, cost });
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
  const size = Math.hypot(...points[0], ...end.point);
  const tidy = end.point.map((x) => (Math.abs(x) < NEGLIGIBLE * size ? 0 : x));
  const at = isShort ? ` at ${writtenPoint(tidy)}` : "";
  const place = `${at}, where f = ${written(end.cost)}.`;
  if (minimum && isLowest(minimum)) return `${from} it reached the lowest minimum found${place}`;
  if (minimum) return `${from} it reached a local minimum${place}`;
  if (status === "cycling") return `${from} it keeps jumping back and forth. It ended${place}`;
  if (status === "converged") return `${from} it stopped on a peak or a saddle${place}`;
  return `${from} it had not settled. It ended${place}`;
}
