// The problem that Python described. A *space* is its cost on one kind of column: raw, scaled or
// orthogonal. A function has only the raw one. Each space has `cost`, `gradient` and `slice`.

const problem = JSON.parse(document.getElementById("lesson-data").textContent);
const isTable = problem.kind === "table";
const dimension = problem.names.length;

const subscripts = range(dimension).map((j) => {
  const position = problem.positions?.[j] ?? j;
  return subscript(problem.hasIntercept ? position : position + 1);
});
const symbols = isTable ? subscripts.map((index) => `θ${index}`) : problem.names;
const costFactor = problem.costFactor ?? 1; // the run's cost over the mean cost
const tableCostSymbol = costFactor === 1 ? "J" : "E";
const costSymbol = isTable ? tableCostSymbol : "f";
const leastCost = problem.least * costFactor;
const nearExcess = problem.near * costFactor; // a cost within this of the least is near it

/** The mean cost exceeds its minimum by |Fθ − e|²/2, where F is `root` and e is `goal`. */
function tableSpace(given) {
  const { root, goal } = given;
  const gap = (point) => multiply(root, point).map((x, i) => x - goal[i]);
  const fromSquare = (square) => costFactor * (problem.least + square / 2);
  return {
    ...given,
    cost(point) {
      const gaps = gap(point);
      return fromSquare(dot(gaps, gaps));
    },
    gradient: (point) => combine(gap(point), root).map((x) => costFactor * x),
    slice(base, [across, up]) {
      const gaps = gap(base);
      const u = root.map((row) => row[across]);
      const v = root.map((row) => row[up]);
      const [gg, gu, gv] = [gaps, u, v].map((other) => dot(gaps, other));
      const [uu, uv, vv] = [dot(u, u), dot(u, v), dot(v, v)];
      return (x, y) => {
        const dx = x - base[across];
        const dy = y - base[up];
        return gg + 2 * (gu * dx + gv * dy + uv * dx * dy) + uu * dx * dx + vv * dy * dy;
      };
    },
  };
}

function expressionSpace(tree) {
  const cost = (point) => evaluate(tree, point).value;
  return {
    ...problem.curvature,
    cost,
    gradient: (point) => point.map((_, j) => evaluate(tree, point, j).slope),
    slice:
      (base, [across, up]) =>
      (x, y) =>
        cost(base.with(across, x).with(up, y)),
  };
}

/** A Python function cannot run here, so its values are read from a grid, by interpolation. */
function gridSpace({ ranges, values }) {
  function locate(x, [low, high], count) {
    const position = ((x - low) / (high - low)) * (count - 1);
    return [Math.floor(position), position % 1];
  }
  function alongRow(row = [], x) {
    const [i, share] = locate(x, ranges[0], row.length);
    return (1 - share) * (row[i] ?? NaN) + share * (row[i + 1] ?? NaN);
  }
  function height(x, y) {
    const [i, share] = locate(y, ranges[1], values.length);
    return (1 - share) * alongRow(values[i], x) + share * alongRow(values[i + 1], x);
  }
  return { cost: ([x]) => alongRow(values[0], x), slice: () => height };
}

function readSpaces() {
  if (problem.tree) return { raw: expressionSpace(problem.tree) };
  if (problem.grid) return { raw: gridSpace(problem.grid) };
  const entries = Object.entries(problem.spaces);
  return Object.fromEntries(entries.map(([name, given]) => [name, tableSpace(given)]));
}

const spaces = readSpaces();

/** Returns the coefficients on one kind of column that predict as a point on another kind does. */
function convert(point, from, to) {
  if (from === to) return point;
  return combine(combine(point, spaces[from].toRaw), spaces[to].fromRaw);
}

/** How many times as curved the cost is across its valley as along it. */
const condition = (columns) => spaces[columns].steepest / spaces[columns].flattest;

/** Returns the stable limit and the best rate. They are NaN for a function with no minimum. */
function findRates({ method, columns, momentum }) {
  const { steepest, flattest, stochasticRates } = spaces[columns];
  if (method === "stochastic") return { limit: stochasticRates[0], best: stochasticRates[1] };
  const twice = (2 * (1 + momentum)) / costFactor;
  return { limit: twice / steepest, best: twice / (steepest + flattest) };
}

const VALLEY = 30; // past this condition, plain descent takes hundreds of steps
const MARKEDLY = 3; // a curvature or a condition that differs this many times is a cause
const FAR_STEEPER = 100;

/** Whether the raw columns make descent much harder than scaled ones do. */
function needsScaling() {
  if (!spaces.raw || !spaces.scaled) return false;
  const isNarrower = condition("raw") > Math.max(VALLEY, MARKEDLY * condition("scaled"));
  return isNarrower || spaces.raw.steepest > FAR_STEEPER * spaces.scaled.steepest;
}
