// The changes that the reader can make to the state.

const RATE_RANGE = [1 / 300, 4]; // from this share of the best rate, to this many times the limit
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
  const { method, columns, rate, momentum, starts, steps } = state.run;
  if (rate === null) return goodSettings(state.run, state.run);
  return { method, columns, rate, momentum, starts, steps };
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
  const kept = isPlain
    ? before
    : descend(goodSettings({ ...wanted, [name]: before[name] }, before));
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

function jumpToStep(step) {
  pause();
  goToStep(step);
}

/** Moves by frames, which are single steps unless the run is a thinned record. */
function moveBy(frames) {
  const path = longestPath();
  const frame = Math.max(frameAt(path, state.step) + frames, 0);
  jumpToStep(path.steps[frame] ?? state.step + 1);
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
  state.timer = setInterval(
    () => {
      // The first steps do the most, so they are shown one by one, and the later ones ever faster.
      frame = Math.min(frame + 1 + Math.floor(frame / 20), last);
      if (frame === last) pause();
      goToStep(path.steps[frame]);
    },
    clamp(PLAY_TIME / Math.min(last, 50), ...FRAME_TIME),
  );
  goToStep(path.steps[frame]);
}
