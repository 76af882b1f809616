// The cost's definition, the rule, and the update with the numbers of the step in view.

const MOST_UPDATES = 4; // with more coefficients, only the intercept and the axes' are shown
const UPDATE_DIGITS = 5;
const SURE_DIGITS = 12; // rounding error must not decide which way a half goes
const DIGITS_TO_TRY = [5, 6, 7, 8, 9];

const say = (...children) => html("p", {}, ...children);
const formula = (...children) => html("p", { class: "formula" }, ...children);

/** Few fonts draw a lowered j well, so in a general formula it becomes an element. */
function generalFormula(text) {
  const [first, ...rest] = text.split("ⱼ");
  return formula(first, ...rest.flatMap((after) => [html("sub", {}, "j"), after]));
}

/** Returns a number for the reader, with all its digits in its `value`. */
function figure(x, name, digits = UPDATE_DIGITS) {
  return html("data", { value: x, class: name }, written(rounded(x, SURE_DIGITS), digits));
}

const factor = (x, name) =>
  x < 0 ? html("span", { class: "whole" }, "(", figure(x, name), ")") : figure(x, name);

function writeMechanism(lead, pair) {
  const isListed = (j) => dimension <= MOST_UPDATES || pair.includes(j) || isIntercept(j);
  const listed = range(dimension).filter(isListed);
  part("mechanism").replaceChildren(
    html("h3", {}, "How a step is made"),
    ...(isTable
      ? defineCost(lead.run)
      : [say("Each step moves every variable against its slope.")]),
    generalFormula(writeRule(lead.run)),
    ...explainStep(lead, listed),
  );
}

function defineCost(run) {
  const term = (j) => (isIntercept(j) ? symbols[j] : `${symbols[j]}x${subscripts[j]}`);
  const isShort = dimension <= MOST_UPDATES && problem.isLive;
  const model = isShort ? range(dimension).map(term).join(" + ") : "Σ θⱼxⱼ";
  const target = problem.target === "y" ? "y" : `y, which is ${problem.target}`;

  let amount = "mean squared residual";
  let divisor = problem.isWeighted ? "(2Σw)" : "(2m)";
  if (costSymbol === "E") {
    amount = "sum of the squared residuals";
    divisor = "2";
  }
  const weights = problem.isWeighted ? ", each with its weight w" : "";
  const square = problem.isWeighted ? "w·(h(x) − y)²" : "(h(x) − y)²";
  const penalty = problem.hasRidge ? " + ridge penalty" : "";
  const rows = counted(problem.rowCount, "row");
  return [
    say(
      `The model h(x) predicts ${target}. `,
      `Its cost is half the ${amount} over the m = ${rows}${weights}.`,
    ),
    generalFormula(`h(x) = ${model}`),
    formula(`${costSymbol}(θ) = Σ ${square} / ${divisor}${penalty}`),
    run.method === "batch"
      ? say("Each step moves every coefficient against the cost's slope.")
      : say("Each step uses the slope for one random row, and not for the whole cost."),
  ];
}

const isIntercept = (j) => problem.hasIntercept && (problem.positions?.[j] ?? j) === 0;

function writeRule(run) {
  const symbol = isTable ? "θⱼ" : "xⱼ";
  let slope = `∂${costSymbol}/∂${symbol}`;
  if (run.method === "stochastic") {
    slope = `${problem.isWeighted ? "w·" : ""}(h(x) − y)·xⱼ`;
    if (problem.hasRidge) slope = `(${slope} + the penalty's slope)`;
  }
  return `${symbol} ← ${symbol} − α·${slope}${run.momentum ? " + β·(its last move)" : ""}`;
}

/** Writes out the step that led to the frame. At the start, that is the step to come. */
function explainStep({ run, path, frame: inView }, listed) {
  const frame = Math.max(inView, 1);
  const scope = describeScope(run, path, listed);
  const slopes = frame < path.steps.length ? findSlopes(run, path, frame) : undefined;
  if (!slopes) {
    const point = path.points[inView];
    const value = (j) => formula(`${symbols[j]} = `, figure(point[j], "after"), nameTerm(j, run));
    const heading = html("b", {}, `At step ${whole(path.steps[inView])}`);
    return [say(heading, `${scope}:`), ...listed.map(value), ...excuseStep(run, path)];
  }

  const heading = html("b", {}, inView ? `Step ${whole(path.steps[frame])}` : "The coming step");
  const change = describeChange(path.costs[frame - 1], path.costs[frame]);
  return [
    say(heading, scope, describeUsedRow(run, path, frame)),
    ...listed.map((j) => writeUpdate(run, path.points, frame, j, slopes[j])),
    say(...change, inOwnUnits(run, path.points[frame], listed)),
  ];
}

/** Says which start and how many coefficients are written out, where that is not all of them. */
function describeScope(run, path, listed) {
  let scope = "";
  if (run.paths.length > 1) scope += ` from start ${run.paths.indexOf(path) + 1}`;
  const count = problem.termCount ?? dimension;
  const noun = isTable ? "coefficient" : "variable";
  if (listed.length < count) scope += `, for ${listed.length} of the ${counted(count, noun)}`;
  return scope;
}

function writeUpdate(run, points, frame, j, slope) {
  const before = points[frame - 1][j];
  const parts = [figure(before, "before"), ` − ${written(run.rate, 6)} × `, factor(slope, "slope")];
  if (run.momentum) {
    const lastMove = before - points[Math.max(frame - 2, 0)][j];
    parts.push(` + ${run.momentum} × `, factor(lastMove, "move"));
  }
  const after = html("b", {}, figure(points[frame][j], "after"));
  return formula(`${symbols[j]} ← `, ...parts, " = ", after, nameTerm(j, run));
}

/** Says what a step did to the cost, with enough digits to show it. */
function describeChange(before, after) {
  const digits = DIGITS_TO_TRY.find((count) => written(before, count) !== written(after, count));
  if (!digits)
    return [`That leaves ${costSymbol} at `, figure(after, "cost"), ". Earlier steps do more."];
  const verb = after < before ? "lowers" : "raises";
  return [
    `That ${verb} ${costSymbol} from ${written(before, digits)} to `,
    figure(after, "cost", digits),
    ".",
  ];
}

/** Returns the gradient that the step to a frame followed, if the page can know it. */
function findSlopes(run, path, frame) {
  if (!problem.isLive) return undefined;
  const space = spaces[run.columns];
  const before = path.points[frame - 1];
  if (run.method === "stochastic") {
    const row = findUsedRow(run, path, frame);
    return row === undefined ? undefined : rowGradient(space, row, before);
  }
  const isComplete = path.steps[frame] === frame;
  return !run.isRecord || (isTable && isComplete) ? space.gradient(before) : undefined;
}

function excuseStep(run, path) {
  if (!problem.isLive || path.steps.length === 1) return [];
  let reason = "Your run has too many steps for the page to repeat.";
  if (!isTable && !isTooLong(path)) reason = "With noise or at a kink, your run leaves the rule.";
  if (run.method === "stochastic") {
    reason = "The page does not know which rows, or what rate, this step of your run used.";
  }
  if (run.rate === null) reason = "Your run chose the size of each step by itself.";
  return [say(`${reason} Choose a scene or move the rate to see the numbers of a step.`)];
}

function describeUsedRow(run, path, frame) {
  const row = findUsedRow(run, path, frame);
  if (row === undefined) return ":";
  const { curve, actual, weights } = problem;
  const predicted = dot(spaces[run.columns].rows[row], path.points[frame - 1]);
  const cells = [`y = ${written(actual[row], 7)}`];
  if (curve) {
    const x = curve.rowX[row];
    cells.unshift(`${curve.column} = ${curve.isDate ? isoDate(x) : written(x, 7)}`);
  }
  if (problem.isWeighted) cells.push(`w = ${written(weights[row])} (over the mean weight)`);
  return (
    `, on the row with ${cells.join(", ")}. There h(x) = ` +
    `${written(predicted, UPDATE_DIGITS)}, so h(x) − y = ` +
    `${written(predicted - actual[row], UPDATE_DIGITS)}:`
  );
}

/** Returns a note of what a coefficient multiplies. */
function nameTerm(j, { columns }) {
  if (!isTable) return "";
  const name = problem.names[j];
  if (isIntercept(j)) return html("small", {}, "the intercept");
  let column = columns === "raw" ? name : `${name}, ${columns}`;
  if (columns === "scaled" && problem.scale?.[j]) {
    const mean = problem.mean[j];
    const centred = mean
      ? `(${name} ${mean < 0 ? "+" : "−"} ${written(Math.abs(mean), UPDATE_DIGITS)})`
      : name;
    column = `${centred} / ${written(1 / problem.scale[j], UPDATE_DIGITS)}`;
  }
  return html("small", {}, `x${subscripts[j]} = ${column}`);
}

function inOwnUnits(run, point, listed) {
  if (run.columns === "raw") return "";
  const raw = convert(point, run.columns, "raw");
  const values = listed.map((j) => `${symbols[j]} = ${written(raw[j], UPDATE_DIGITS)}`);
  return ` On the raw columns, the same model has ${values.join(", ")}.`;
}
