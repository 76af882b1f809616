// The one state of the lesson, and the page as it follows from that state. The controls hold
// nothing of their own, so they cannot disagree with the charts.

const state = {
  scene: null, // its name, until a control changes the run
  run: ownRun,
  kept: null, // a second run, for comparison
  story: "",
  step: 0,
  lead: null, // the number of the start that the reader last took hold of
  pair: choosePair(), // the coefficients on the landscape's axes
  isZoomed: false,
  domains: null, // the landscape's axes, while a start is dragged
  rateRange: null, // the ends of the rate's slider
  typingIn: null, // the box whose number is being acted on
  timer: null, // while the run plays
};

let landscape; // the plot as last drawn

function render() {
  const shown = listShownPaths();
  const lead = chooseLead(shown);
  if (isTable) drawModelChart(shown);
  landscape = drawLandscape(shown, lead, state);
  drawCostChart(shown, lead);
  writeMechanism(lead, state.pair);
  placeHandles();
  showSteps();
  showSettings();
  // New words could change their height, and so move the plot from under the pointer.
  if (state.domains) return;
  showStory();
  showRuns(shown);
}

/** The kept run is shown at the same step, or with the other method after as many rows. */
function listShownPaths() {
  const { run, kept, step } = state;
  const at = (each, atStep, role) =>
    each.paths.map((path) => ({ run: each, path, frame: frameAt(path, atStep), role }));
  if (!kept) return at(run, step, "main");
  const keptStep =
    kept.method === run.method ? step : (step * rowsPerStep(run)) / rowsPerStep(kept);
  return [...at(kept, keptStep, "kept"), ...at(run, step, "main")];
}

/** Returns the path that the arrow and the worked step follow. By default it ends lowest. */
function chooseLead(shown) {
  const main = shown.filter(({ role }) => role === "main");
  return main[state.lead] ?? main.find(({ path }) => path === lowestPath(state.run));
}

/** Returns the path that the step controls go through. A kept run may outlast the main one. */
function longestPath() {
  const { run, kept } = state;
  const hasEnded = run.paths.every((path) => path.status === "converged");
  const paths = hasEnded && kept?.method === run.method ? [...run.paths, ...kept.paths] : run.paths;
  return paths.reduce((a, b) => (b.steps.at(-1) > a.steps.at(-1) ? b : a));
}

/** A run of the page's own can go on past its end. */
function canGoOn() {
  const isOpen = !state.run.isOwn && state.run.paths.some((path) => path.status === "stopped");
  return isOpen && lastStepOf(state.run) < MOST_STEPS;
}

/** Leaves a box alone while the reader is typing in it. */
function showNumber(id, value) {
  if (state.typingIn !== id) part(id).value = value ?? "";
}

function showSteps() {
  const path = longestPath();
  const last = path.steps.at(-1);
  part("step").max = path.steps.length - 1;
  part("step").value = frameAt(path, state.step);
  part("step").setAttribute("aria-valuetext", `${state.step} of ${last}`);
  showNumber("step-number", state.step);
  part("last-step").textContent = `of ${whole(last)}`;
  part("play").textContent = state.timer ? "Pause" : "Play";
}

function showSettings() {
  const { run } = state;
  for (const button of part("scenes").children) {
    button.setAttribute("aria-pressed", button.textContent === state.scene);
  }
  for (const radio of part("lesson").querySelectorAll("[type=radio]")) {
    radio.checked = run[radio.name] === radio.value;
  }
  part("zoom").checked = state.isZoomed;
  part("across").value = state.pair[0];
  part("up").value = state.pair[1];
  part("keep").textContent = state.kept ? "Remove the second run" : "Keep this run to compare";
  part("momentum").value = run.momentum;
  showNumber("momentum-number", run.momentum);
  for (const id of ["momentum", "momentum-number"]) part(id).disabled = run.method === "stochastic";
  if (problem.isLive) showRate(run);
}

/** The user's run has Python's own figures, which allow for its batches and for every row. */
const ratesOf = (run) => (run.isOwn && run.limit ? run : findRates(run));

// The rate's slider is logarithmic. An arrow key may move it by 1, which is about 2% of the rate.
const toSlider = (rate) => 100 * Math.log10(rate);
const fromSlider = (position) => rounded(10 ** (position / 100), 3);

function showRate(run) {
  const slider = part("rate");
  const { limit, best } = ratesOf(run);
  const [low, high] = state.rateRange;
  slider.min = low;
  slider.max = high;
  slider.value = run.rate === null ? low : toSlider(run.rate);
  slider.setAttribute("aria-valuetext", run.rate ?? "automatic");
  slider.classList.toggle("automatic", run.rate === null);
  showNumber("rate-number", run.rate && run.rate < 1e-4 ? run.rate.toExponential() : run.rate);

  const isMarked = limit > 0 && run.rate !== null;
  const isBatch = run.method === "batch";
  const safe = isMarked && shortenLimit(limit);
  const bestText = isMarked && rounded(best, 3) < safe ? written(best, 3) : "just below the limit";
  slider.classList.toggle("marked", isMarked);
  const share = (rate) => (isMarked ? (toSlider(rate) - low) / (high - low) : 0);
  slider.style.setProperty("--best", share(best));
  slider.style.setProperty("--limit", share(limit));
  part("best").textContent = isMarked ? `${isBatch ? "best" : "good"} ${bestText}` : "";
  part("limit").textContent = isMarked
    ? `${isBatch ? "stable limit" : "overshoots above"} ${written(safe)}`
    : "";
}

function showStory() {
  const { run, story } = state;
  const isBlamed = story.includes(NOT_SCALED) || (run.isOwn && blameColumns(run) !== "");
  part("scale").hidden = !isBlamed;
  // A screen reader reads the story out whenever it is written.
  if (part("story").textContent !== story) part("story").textContent = story;
}

const UNBROKEN_EQUALS = "\u00a0=\u00a0"; // with spaces at which a line cannot end

/** Writes the key: each run's settings and cost, and what came of each start of a function. */
function showRuns(shown) {
  const item = (run, role, title) => {
    const { path, frame } = shown.find((each) => each.role === role);
    const now = ` At step ${whole(path.steps[frame])}, ${describeCost(path.costs[frame])}.`;
    const name = html("b", {}, `${run.isOwn ? "Your run" : title}: `);
    const text = `${nameRun(run)}.${run.paths.length > 1 ? "" : now}`;
    return html("li", { class: role }, name, text.replaceAll(" = ", UNBROKEN_EQUALS));
  };
  const starts = isTable ? [] : state.run.paths.map(describeStart);
  part("runs").replaceChildren(
    item(state.run, "main", "This run"),
    ...starts.map((text) => html("li", { class: "start" }, text)),
  );
  if (state.kept) part("runs").append(item(state.kept, "kept", "Second run"));
}

function placeHandles() {
  part("landscape")
    .querySelectorAll(".handle")
    .forEach((handle, i) => {
      const place = landscape.starts[i];
      handle.hidden = !place;
      if (!place) return;
      handle.style.left = `${landscape.left + place[0]}px`;
      handle.style.top = `${landscape.top + place[1]}px`;
    });
}
