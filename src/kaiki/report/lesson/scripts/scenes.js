// The lesson's scenes. Each changes one thing, and gives a `run`, perhaps another that is `kept`
// beside it for comparison, and the `story` of what they show.

const ownRun = readOwnRun();

const GOOD_SHARE = 0.8; // of the limit: nearer to it, the steepest direction is slow to settle
const GOOD_STRIDE = 0.5; // of the way to the bottom: one perfect step would show no descent
const TOO_SMALL = 1 / 20; // of a good rate
const TOO_LARGE = 1.1; // of the limit
const WANDERING = 0.002; // of the cost that a stochastic run has to lose
const MOMENTA = [0.3, 0.5, 0.7, 0.8, 0.9];
// In a valley whose condition is in this range, momentum shows its gain within a scene's steps.
const GAINS_FROM_MOMENTUM = [10, 5000];
const FIRST_GUESS = 0.01; // the rate for a function whose curvature is unknown
const MOST_HALVINGS = 30;

// Scenes begin where the user's run did. Of several starts, they take the one that ended lowest.
const sceneOrigin = { columns: ownRun.columns, starts: [lowestPath(ownRun).points[0]] };

/** Returns the plain rule at a good rate, from the starts of another run. */
function goodSettings(
  { method = "batch", columns = ownRun.columns, momentum = 0 },
  from = sceneOrigin,
) {
  const starts = from.starts.map((start) => convert(start, from.columns, columns));
  const settings = { method, columns, momentum, starts };
  const { limit, best } = findRates(settings);
  const halving = GOOD_STRIDE / (spaces[columns].flattest * costFactor);
  let rate = Math.min(best, GOOD_SHARE * limit, halving) || ownRun.rate || FIRST_GUESS;
  if (method === "stochastic") rate = Math.min(rate, findCalmRate(spaces[columns], starts[0]));
  // A function may be steeper at a start than at its minimum.
  const diverges = () => lowestPath(descend({ ...settings, rate })).status === "diverged";
  if (!isTable && minima.length > 0) {
    for (let i = 0; i < MOST_HALVINGS && diverges(); i++) rate /= 2;
  }
  return { ...settings, rate: roundDown(rate, 2) };
}

/** Returns a stochastic rate whose wandering is small beside the way down, so that the path is not
 * a blot. At the rate α, the cost stays about α·trace(H)/2 of itself above the minimum. */
function findCalmRate(space, start) {
  const trace = dot(space.root.flat(), space.root.flat());
  const calm = (2 * WANDERING * (space.cost(start) / leastCost - 1)) / trace;
  const slowest = SETTLING / (STOCHASTIC_STEPS[1] * space.steepest);
  return calm > slowest ? calm : slowest;
}

function ownScene() {
  // Several starts are listed one by one, below the story.
  const story =
    ownRun.paths.length > 1
      ? "Descent only goes downhill, so each start leads to a minimum near it, which may not " +
        `be the lowest. This run ${describeOutcome(ownRun)}.`
      : ownRun.diagnosis;
  const namesCause = story.includes("--scale");
  return { run: ownRun, story: namesCause ? story : story + blameColumns(ownRun) };
}

/** Returns the good run that the scenes about the rate begin from, and a remark on its columns.
 * If no rate reaches the minimum on the user's columns, all rates would look alike there. */
function findGoodRun() {
  const own = descend(goodSettings({}));
  const columns = fairColumns();
  if (own.paths[0].status === "converged" || columns === own.columns) return [own, ""];
  const remark = " This scene scales the columns, because on raw ones every stable rate is slow.";
  return [descend(goodSettings({ columns })), remark];
}

function smallRateScene() {
  const [kept, remark] = findGoodRun();
  const run = descend({ ...kept, rate: rounded(TOO_SMALL * kept.rate, 2) });
  const story =
    "Each step is the learning rate α times the slope, so a small rate is safe but slow. " +
    `This run ${describeOutcome(run)}. At ${1 / TOO_SMALL} times the rate, it ` +
    `${describeOutcome(kept)}.${remark}`;
  return { run, kept, story, step: Math.min(lastStepOf(run), lastStepOf(kept)) };
}

function goodRateScene() {
  const [run, remark] = findGoodRun();
  const story =
    "A good rate takes long steps that still go downhill. The steps get shorter near the " +
    `bottom, because the slope is smaller there. This run ${describeOutcome(run)}.${remark}`;
  return { run, story };
}

function largeRateScene() {
  const [kept, remark] = findGoodRun();
  const { limit } = findRates(kept);
  const run = descend({ ...kept, rate: rounded(TOO_LARGE * limit, 3) });
  const effect = isTable
    ? "each step jumps over the bottom and lands higher on the other side, so the cost grows"
    : "steps jump over the lowest minimum, so the run cannot stay in it";
  const outcomes = {
    diverged: "This run diverges. Press +1 to follow it.",
    converged: "This run ends in another place.",
    stopped: `This run ${describeOutcome(run)}.`,
  };
  const story =
    `Above the stable limit of ${written(shortenLimit(limit))}, ${effect}. ` +
    `${outcomes[run.paths[0].status]}${remark}`;
  return { run, kept, story };
}

function scalingScene() {
  return compareColumns(
    descend(goodSettings({ columns: "scaled" })),
    descend(goodSettings({ columns: "raw" })),
  );
}

const ABOUT_COLUMNS = {
  raw: "Raw columns keep their own units, and the steepest of them limits the rate for all.",
  scaled: problem.hasIntercept
    ? "Scaling subtracts each column's mean and divides by its standard deviation, so one rate " +
      "can suit every coefficient."
    : "Scaling divides each column by its typical size, so one rate can suit every coefficient.",
  orthogonal:
    "Orthogonal columns are scaled, and each variable's powers no longer repeat one another.",
};

function compareColumns(run, kept) {
  let story =
    `${ABOUT_COLUMNS[run.columns]} On ${run.columns} columns, the run ` +
    `${describeOutcome(run)}. On ${kept.columns} ones, at α = ${written(kept.rate)}, it ` +
    `${describeOutcome(kept)}.`;
  if (run.columns === "scaled" && condition("scaled") > VALLEY) {
    story += " A valley remains, because the columns are correlated.";
  }
  return { run, kept, story };
}

/** The columns on which the other lessons are not hidden by a lack of scaling. */
const fairColumns = () => (ownRun.columns === "raw" && needsScaling() ? "scaled" : ownRun.columns);

function methodScene() {
  const columns = fairColumns();
  return compareMethods(
    descend(goodSettings({ columns, method: "stochastic" })),
    descend(goodSettings({ columns, method: "batch" })),
  );
}

function compareMethods(run, kept) {
  const [batch, stochastic] = run.method === "batch" ? [run, kept] : [kept, run];
  const costAfter = ({ paths: [path] }, step) => written(path.costs[frameAt(path, step)]);
  const rows = Math.min(Math.ceil(problem.rowCount / 2), lastStepOf(stochastic));
  const story =
    `Batch descent reads all ${counted(problem.rowCount, "row")} for each step, and so follows ` +
    "the true slope. Stochastic descent steps after every row, so it starts sooner, but its path " +
    `wanders. After ${counted(rows, "row")}, its cost is ${costAfter(stochastic, rows)}. Batch ` +
    `descent has taken no step by then, so its cost is still ${costAfter(batch, 0)}. ` +
    describeSample();
  return { run, kept, story };
}

function momentumScene() {
  const settings = goodSettings({ columns: momentumColumns() });
  const { limit } = findRates(settings);
  settings.rate = Math.min(settings.rate, roundDown(limit / 2, 2));
  const kept = descend(settings);
  const trials = MOMENTA.map((momentum) => descend({ ...settings, momentum }));
  const run = trials.reduce((a, b) => (slowness(b) < slowness(a) ? b : a));
  const story =
    "Momentum adds β times the last step to the next, so the run gains speed along a valley, " +
    `like a rolling ball. This run ${describeOutcome(run)}. Without momentum, it ` +
    `${describeOutcome(kept)}.`;
  return { run, kept, story };
}

/** Returns the area under a run's curve of log cost, which is small if it falls early and far. */
function slowness({ paths: [{ status, costs }] }) {
  if (status === "diverged") return Infinity;
  const least = isTable ? leastCost : (minima[0]?.cost ?? 0);
  const unit = isTable ? nearExcess : SAME_VALUE;
  return costs.reduce((area, cost) => area + Math.log1p(Math.abs(cost - least) / unit), 0);
}

/** Returns columns on which momentum helps, if there are any. */
function momentumColumns() {
  const [least, most] = GAINS_FROM_MOMENTUM;
  const gains = (columns) => condition(columns) >= least && condition(columns) <= most;
  return [fairColumns(), ownRun.columns].find(gains);
}

/** Returns the scenes that this problem can show, by name. */
function listScenes() {
  if (!problem.isLive) return new Map();
  const hasLimit = isTable || problem.curvature !== null;
  const scenes = new Map([["Your run", ownScene]]);
  if (hasLimit) {
    scenes.set("Too small a rate", smallRateScene);
    scenes.set("A good rate", goodRateScene);
    scenes.set("Too large a rate", largeRateScene);
  }
  if (isTable) scenes.set("Scaled columns", scalingScene);
  if (momentumColumns()) scenes.set("Momentum", momentumScene);
  if (isTable) scenes.set("Batch against stochastic", methodScene);
  return scenes;
}
