// The cost's definition, the rule, and the update with the numbers of the step in view.

const MOST_UPDATES = 4; // with more coefficients, only those on the axes are written out
const UPDATE_DIGITS = 5;

const say = (...children) => html("p", {}, ...children);
const formula = (...children) => html("p", { class: "formula" }, ...children);

/** Few fonts draw a lowered j well, so in a general formula it becomes an element. */
function generalFormula(text) {
  const [first, ...rest] = text.split("ⱼ");
  return formula(first, ...rest.flatMap((after) => [html("sub", {}, "j"), after]));
}

/** Returns a number for the reader, with all its digits in its `value`. */
function figure(x, name) {
  return html("data", { value: x, class: name }, written(x, UPDATE_DIGITS));
}

const factor = (x, name) => (x < 0 ? html("span", { class: "whole" }, "(", figure(x, name), ")") : figure(x, name));

function writeMechanism(lead, pair) {
  const listed = dimension <= MOST_UPDATES ? range(dimension) : pair;
  part("mechanism").replaceChildren(
    html("h3", {}, "How a step is made"),
    ...(isTable ? defineCost(lead.run) : [say("Each step moves every variable against its slope.")]),
    generalFormula(writeRule(lead.run)),
    ...explainStep(lead, listed),
  );
}

function defineCost(run) {
  const terms = range(dimension).map((j) => (isIntercept(j) ? symbols[j] : `${symbols[j]}x${subscripts[j]}`));
  const isShort = dimension <= MOST_UPDATES && problem.isLive;
  const hasRidge = Boolean(spaces[run.columns].ridge);
  const weight = problem.isWeighted ? "w·" : "";
  const total = problem.isWeighted ? "Σw" : "m";
  const isSummed = costSymbol === "E";
  const sum = `Σ ${weight}(h(x) − y)² / ${isSummed ? "2" : `(2${total})`}`;
  const amount = `${problem.isWeighted ? "weighted " : ""}${isSummed ? "sum of the squared residuals" : "mean squared residual"}`;
  return [
    say(`The model h(x) predicts ${problem.target === "y" ? "y" : `y, which is ${problem.target}`}. Its cost is half the ${amount} over the m = ${counted(problem.rowCount, "row")}.`),
    generalFormula(`h(x) = ${isShort ? terms.join(" + ") : "Σ θⱼxⱼ"}`),
    formula(`${costSymbol}(θ) = ${sum}${hasRidge ? " + ridge penalty" : ""}`),
    run.method === "batch"
      ? say("Each step moves every coefficient against the cost's slope.")
      : say("Each step takes the slope of one random row's error, in place of the whole cost's."),
  ];
}

const isIntercept = (j) => problem.hasIntercept && (problem.positions?.[j] ?? j) === 0;

function writeRule(run) {
  const symbol = isTable ? "θⱼ" : "xⱼ";
  let slope = `∂${costSymbol}/∂${symbol}`;
  if (run.method === "stochastic") {
    slope = `${problem.isWeighted ? "w·" : ""}(h(x) − y)·xⱼ`;
    if (spaces[run.columns].ridge) slope = `(${slope} + the penalty's slope)`;
  }
  return `${symbol} ← ${symbol} − α·${slope}${run.momentum ? " + β·(its last move)" : ""}`;
}

/** Writes out the step that led to the frame. At the start, that is the step to come. */
function explainStep({ run, path, frame: inView }, listed) {
  const frame = Math.max(inView, 1);
  const slopes = frame < path.steps.length ? findSlopes(run, path, frame) : undefined;
  const share = listed.length < (problem.termCount ?? dimension) ? `, for the ${listed.length} on the axes` : "";
  const from = run.paths.length > 1 && dimension <= MOST_NAMED ? ` from the start at ${writtenPoint(path.points[0])}` : "";
  if (!slopes) {
    const values = listed.map((j) => formula(`${symbols[j]} = `, figure(path.points[inView][j], "after"), nameTerm(j, run)));
    return [say(`At step ${whole(path.steps[inView])}${from}${share}:`), ...values, ...excuseStep(run, path)];
  }

  const before = path.points[frame - 1];
  const earlier = path.points[Math.max(frame - 2, 0)];
  const updates = listed.map((j) => {
    const carried = run.momentum ? [" + ", String(run.momentum), " × ", factor(before[j] - earlier[j], "move")] : [];
    return formula(
      `${symbols[j]} ← `, figure(before[j], "before"), " − ", figure(run.rate, "rate"), " × ", factor(slopes[j], "slope"),
      ...carried, " = ", html("b", {}, figure(path.points[frame][j], "after")), nameTerm(j, run),
    );
  });
  const heading = inView ? `Step ${whole(path.steps[frame])}` : "The first step will be";
  return [
    say(html("b", {}, heading), `${from}${share}`, describeUsedRow(run, path, frame)),
    ...updates,
    say(`That takes ${costSymbol} from `, figure(path.costs[frame - 1], "cost-before"), " to ", figure(path.costs[frame], "cost"), ".", inOwnUnits(run, path.points[frame], listed)),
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
  let reason = isTable ? "This step of your run is not one that the page can repeat." : "Your run adds noise or meets a kink, so it leaves the plain rule.";
  if (run.rate === null) reason = "Your run chose the size of each step by itself.";
  return [say(`${reason} Choose a scene or move the rate to see the plain update worked out.`)];
}

function describeUsedRow(run, path, frame) {
  const row = findUsedRow(run, path, frame);
  if (row === undefined) return ":";
  const { curve, actual, weights } = problem;
  const predicted = dot(spaces[run.columns].rows[row], path.points[frame - 1]);
  const cells = [`y = ${written(actual[row], 7)}`];
  if (curve) cells.unshift(`${curve.column} = ${curve.isDate ? isoDate(curve.rowX[row]) : written(curve.rowX[row], 7)}`);
  if (problem.isWeighted) cells.push(`w = ${written(weights[row])} (over the mean weight)`);
  return `, on the row with ${cells.join(", ")}. There h(x) = ${written(predicted, UPDATE_DIGITS)}, so h(x) − y = ${written(predicted - actual[row], UPDATE_DIGITS)}:`;
}

/** Returns a note of what a coefficient multiplies. */
function nameTerm(j, { columns }) {
  if (!isTable) return "";
  const name = problem.names[j];
  if (isIntercept(j)) return html("small", {}, "the intercept");
  let column = columns === "raw" ? name : `${name}, ${columns}`;
  if (columns === "scaled" && problem.scale?.[j]) {
    const mean = problem.mean[j];
    const centred = mean ? `(${name} ${mean < 0 ? "+" : "−"} ${written(Math.abs(mean), UPDATE_DIGITS)})` : name;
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
