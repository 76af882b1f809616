// What each control does to the state.

const RATE_RANGE = [1 / 300, 4]; // from this share of the best rate, to this many times the limit
const KEY_STEPS = 50; // presses of an arrow key that cross a plot
const PLAY_TIME = 6000; // milliseconds, for a run that is neither very short nor very long
const FRAME_TIME = [60, 450]; // milliseconds: the least and the most

const scenes = listScenes();

function show({ run, kept = null, story, step }, scene = null) {
  pause();
  if (!isTable && problem.isLive && !run.isOwn) collectMinima(run);
  Object.assign(state, { scene, run, kept, story, step: step ?? restingStep(run) });
  if (problem.isLive) state.rateRange = findRateRange(run);
  render();
}

function showScene(name) {
  state.lead = null;
  state.isZoomed = false;
  state.rateRange = null;
  show(scenes.get(name)(), name);
}

/** The slider keeps its ends while it can, so that it does not move under the pointer. */
function findRateRange(run) {
  const { limit, best } = findRates({ ...run, momentum: 0 });
  const guess = run.rate ?? FIRST_GUESS;
  const usual = [(best || guess) * RATE_RANGE[0], (limit || 10 * guess) * RATE_RANGE[1]];
  const [low, high] = state.rateRange ?? usual.map(toSlider);
  const own = toSlider(run.rate ?? (best || guess));
  return [Math.min(low, own), Math.max(high, own)];
}

/** Returns the settings of the run in view, as the plain rule can take them. */
function currentSettings() {
  const { method, columns, rate, momentum, starts } = state.run;
  if (rate === null) return goodSettings(state.run, state.run);
  return { method, columns, rate, momentum, starts };
}

/** Runs again with some settings changed. A step that the reader chose stays in view. */
function change(changes) {
  const run = descend({ ...currentSettings(), ...changes });
  const isResting = state.step === restingStep(state.run);
  const step = isResting ? undefined : Math.min(state.step, restingStep(run));
  show({ run, kept: state.kept, story: describeRun(run), step });
}

/** Goes to other columns or the other method, at a good rate, beside the run that was in view. */
function switchTo(name, value) {
  const before = state.run;
  const wanted = { method: before.method, columns: before.columns, [name]: value };
  const settings = goodSettings(wanted, before);
  // A rate that failed only for lack of scaling stays, so that just one thing changes.
  const hasFailed = before.paths[0].status === "diverged";
  const suits = before.rate <= settings.rate && before.rate >= TOO_SMALL * settings.rate;
  const run = descend(hasFailed && suits ? { ...settings, rate: before.rate } : settings);
  // A run that diverged or chose its own steps would not be a fair comparison.
  const isPlain = before.rate !== null && !before.momentum && !hasFailed;
  const kept = isPlain ? before : descend(goodSettings({ ...wanted, [name]: before[name] }, before));
  state.rateRange = null;
  show(name === "method" ? compareMethods(run, kept) : compareColumns(run, kept));
}

function goToStep(step) {
  if (step > lastStepOf(state.run) && canGoOn()) {
    state.run = descend({ ...currentSettings(), steps: Math.min(step, MOST_STEPS) });
    state.story = describeRun(state.run);
  }
  const path = longestPath();
  state.step = path.steps[frameAt(path, Math.max(step, 0))];
  render();
}

/** Moves by frames, which are single steps unless the run is a thinned record. */
function moveBy(frames) {
  const path = longestPath();
  const frame = Math.max(frameAt(path, state.step) + frames, 0);
  goToStep(path.steps[frame] ?? state.step + 1);
}

function pause() {
  clearInterval(state.timer);
  state.timer = null;
}

function play() {
  const path = longestPath();
  const last = frameAt(path, restingStep(state.run));
  let frame = frameAt(path, state.step);
  if (frame >= last) frame = 0;
  state.timer = setInterval(() => {
    // The first steps do the most, so they are shown one by one, and the later ones ever faster.
    frame = Math.min(frame + 1 + Math.floor(frame / 20), last);
    if (frame === last) pause();
    goToStep(path.steps[frame]);
  }, clamp(PLAY_TIME / Math.min(last, 50), ...FRAME_TIME));
  goToStep(path.steps[frame]);
}

/** Moves a start by some pixels from where it was. */
function moveStart(number, from, [right, down]) {
  const span = ({ domain: [low, high] }) => high - low;
  const moves = [(right / landscape.width) * span(landscape.x), (-down / landscape.height) * span(landscape.y)];
  const start = [...from];
  state.pair.forEach((j, axis) => (start[j] += moves[axis]));
  if (!Number.isFinite(spaces[state.run.columns].cost(start))) return;
  change({ starts: state.run.starts.with(number, start) });
}

function addHandle(number) {
  const label = `Start${ownRun.starts.length > 1 ? ` ${number + 1}` : ""}. Drag it, or use the arrow keys.`;
  const handle = html("button", { type: "button", class: "handle", "aria-label": label });
  handle.disabled = !problem.isLive;
  part("landscape").querySelector(".plot").append(handle);

  let grip = null;
  handle.addEventListener("pointerdown", (event) => {
    handle.setPointerCapture(event.pointerId);
    grip = { x: event.clientX, y: event.clientY, start: state.run.starts[number] };
    state.domains = [landscape.x.domain, landscape.y.domain];
    state.lead = number;
  });
  handle.addEventListener("pointermove", (event) => {
    if (grip) moveStart(number, grip.start, [event.clientX - grip.x, event.clientY - grip.y]);
  });
  handle.addEventListener("lostpointercapture", () => {
    grip = null;
    state.domains = null;
    render();
  });
  handle.addEventListener("keydown", (event) => {
    const direction = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!direction) return;
    event.preventDefault();
    state.lead = number;
    const pixels = direction.map((sign) => (sign * landscape.width) / KEY_STEPS);
    moveStart(number, state.run.starts[number], pixels);
  });
}

/** Acts on a typed number as soon as it is one that `isValid`. Leaving the box shows the state's. */
function onNumber(id, isValid, act) {
  const box = part(id);
  box.addEventListener("input", () => {
    box.dataset.isTyping = "true";
    if (isValid(box.valueAsNumber)) act(box.valueAsNumber);
    box.dataset.isTyping = "false";
  });
  box.addEventListener("change", render);
}

function on(id, type, act) {
  part(id).addEventListener(type, ({ target }) => act(target));
}

function connectSteps() {
  const paused = (act) => (argument) => {
    pause();
    act(argument);
  };
  on("play", "click", () => (state.timer ? paused(render)() : play()));
  on("back", "click", paused(() => moveBy(-1)));
  on("forward", "click", paused(() => moveBy(1)));
  on("step", "input", paused((slider) => goToStep(longestPath().steps[slider.valueAsNumber])));
  onNumber("step-number", (step) => step >= 0, paused((step) => goToStep(Math.floor(step))));
}

function connectSettings() {
  on("scenes", "click", (button) => button.matches("button") && showScene(button.textContent));
  on("story", "click", (button) => button.id === "scale" && switchTo("columns", "scaled"));
  on("rate", "input", (slider) => change({ rate: fromSlider(slider.valueAsNumber) }));
  onNumber("rate-number", (rate) => rate > 0, (rate) => {
    state.rateRange = null;
    change({ rate });
  });
  on("momentum", "input", (slider) => change({ momentum: slider.valueAsNumber }));
  onNumber("momentum-number", (momentum) => momentum >= 0 && momentum < 1, (momentum) => change({ momentum }));
  for (const id of ["columns", "method"]) on(id, "change", (radio) => switchTo(radio.name, radio.value));
  on("keep", "click", () => {
    const { run, step } = state;
    const story = state.kept ? describeRun(run) : "This run is kept. Change a control to see a second beside it.";
    show({ run, step, story, kept: state.kept ? null : run });
  });
}

function connectLandscape() {
  on("zoom", "change", (box) => {
    state.isZoomed = box.checked;
    render();
  });
  ["across", "up"].forEach((id, axis) => {
    const options = symbols.map((_, j) => html("option", { value: j }, nameAxis(j, "raw")));
    part(id).replaceChildren(...options);
    part(id).parentElement.hidden = dimension <= 2 || !problem.isLive;
    on(id, "change", (select) => {
      const chosen = Number(select.value);
      state.pair = state.pair.includes(chosen) ? state.pair.toReversed() : state.pair.with(axis, chosen);
      render();
    });
  });
  range(ownRun.starts.length).forEach(addHandle);
}

function startLesson() {
  for (const element of part("lesson").querySelectorAll(".live")) element.hidden = !problem.isLive;
  part("model-chart").hidden = !(isTable && problem.isLive);
  part("columns").hidden = !isTable;
  part("method").hidden = !isTable;
  part("columns").querySelector("[value=orthogonal]").parentElement.hidden = !spaces.orthogonal;
  part("scenes").append(...[...scenes.keys()].map((name) => html("button", { type: "button" }, name)));
  part("lesson-note").textContent = describeLimits();
  problem.minima?.forEach(addMinimum);

  connectSteps();
  connectSettings();
  connectLandscape();
  show(ownScene(), "Your run");
  // A browser may refill the controls when the reader comes back to the page.
  addEventListener("pageshow", render);
  addEventListener("resize", render);
}

startLesson();
