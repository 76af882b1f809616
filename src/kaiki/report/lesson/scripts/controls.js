// Connects each control to its action, and starts the lesson.

/** Calls `act` as a number is typed. On leaving, the box shows the state's own number again. */
function onNumber(id, act) {
  const box = part(id);
  box.addEventListener("input", () => {
    state.typingIn = id;
    act(box.valueAsNumber);
    state.typingIn = null;
  });
  box.addEventListener("change", render);
}

function on(id, type, act) {
  part(id).addEventListener(type, ({ target }) => act(target));
}

function connectSteps() {
  on("play", "click", () => (state.timer ? jumpToStep(state.step) : play()));
  on("back", "click", () => moveBy(-1));
  on("forward", "click", () => moveBy(1));
  on("step", "input", (slider) => jumpToStep(longestPath().steps[slider.valueAsNumber]));
  onNumber("step-number", (step) => {
    if (step >= 0) jumpToStep(Math.floor(step));
  });
}

function connectSettings() {
  on("scenes", "click", (button) => {
    if (button.matches("button")) showScene(button.textContent);
  });
  on("scale", "click", () => {
    switchTo("columns", "scaled");
    part("play").focus({ preventScroll: true }); // the button that had the focus is gone
  });
  on("rate", "input", (slider) => change({ rate: fromSlider(slider.valueAsNumber) }));
  onNumber("rate-number", (rate) => {
    if (!(rate > 0)) return;
    state.rateRange = null;
    change({ rate });
  });
  on("momentum", "input", (slider) => change({ momentum: slider.valueAsNumber }));
  onNumber("momentum-number", (momentum) => {
    if (momentum >= 0 && momentum < 1) change({ momentum });
  });
  on("columns", "change", (radio) => switchTo("columns", radio.value));
  on("method", "change", (radio) => switchTo("method", radio.value));
  on("keep", "click", () => {
    const { run, step } = state;
    const story = state.kept
      ? describeRun(run)
      : "This run is kept. Change a control to see a second beside it.";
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
      state.pair = state.pair.includes(chosen)
        ? state.pair.toReversed()
        : state.pair.with(axis, chosen);
      render();
    });
  });
  range(ownRun.starts.length).forEach(addHandle);
}

function startLesson() {
  for (const element of part("lesson").querySelectorAll(".live")) element.hidden = !problem.isLive;
  part("model-chart").hidden = !isTable;
  part("columns").hidden = !isTable;
  part("method").hidden = !isTable;
  part("columns").querySelector("[value=orthogonal]").parentElement.hidden = !spaces.orthogonal;
  part("scenes").append(
    ...[...scenes.keys()].map((name) => html("button", { type: "button" }, name)),
  );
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
