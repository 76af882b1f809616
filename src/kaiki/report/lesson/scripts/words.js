// What a run is, and what came of it, in plain words.

const NOT_SCALED = "The columns are not scaled";
const MANY_STEPS = 500;
const MOST_NAMED = 3; // variables, in a sentence

/** Shortens a stable limit as Python's diagnosis does, so that the two agree. */
const shortenLimit = (limit) => (isTable ? roundDown(limit, 3) : rounded(limit, 4));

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
  if (hasArrived(cost)) return `${value} (the minimum)`;
  const ratio = cost / leastCost;
  if (problem.near > problem.least) return `${value} (a perfect fit has 0)`;
  if (ratio < 2) return `${value} (${written(100 * (ratio - 1), 2)}% above the minimum)`;
  return `${value} (${written(ratio, 3)} times the minimum)`;
}

/** Returns what came of a run, to follow "It". */
function describeOutcome(run) {
  const steps = counted(lastStepOf(run), "step");
  const statuses = run.paths.map((path) => path.status);
  if (statuses.every((status) => status === "diverged")) return "diverges";
  if (statuses.includes("diverged")) return "diverges from some of the starts";
  if (statuses.every((status) => status === "converged")) {
    return isTable ? `reaches the minimum in ${steps}` : `converges in ${steps}`;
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
    return `${outcome} The rate is above the limit, so each step overshoots by more than the last.`;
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
  const valley = "the cost is a long, narrow valley";
  const steep = `batch descent without momentum is stable only below α = ${written(shortenLimit(limit))}`;
  const effects = condition("raw") > VALLEY ? `${valley}, and ${steep}` : steep;
  return ` ${NOT_SCALED}, so ${effects}.`;
}

/** Returns what the page cannot show, or shows only in part. */
function describeLimits() {
  if (problem.grid) {
    return (
      "The page cannot run a Python function, so it shows only your run. Give the function as " +
      "an expression to try other rates and starts."
    );
  }
  if (!problem.isLive) {
    return (
      `With ${whole(problem.termCount)} terms the model is too large to run in the page, so it ` +
      "shows only your run."
    );
  }
  const note = "The page computes each new run itself, by the rule above.";
  if (isTable) {
    return `${note} A stochastic step takes one row, at a constant rate. ${describeSample()}`;
  }
  return `${note} The stable limit is for the lowest minimum. Elsewhere, a lower rate may diverge.`;
}

function describeSample() {
  const held = problem.actual.length;
  if (held === problem.rowCount) return "";
  return (
    `The points and the page's stochastic steps come from a random sample of ${whole(held)} ` +
    `of the ${whole(problem.rowCount)} rows. Costs and batch steps use them all.`
  );
}
