// Connects each control to its action, and starts the lesson.

/** Acts on a typed number as soon as it is valid. On leaving, the box shows the state's own. */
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
  on(
    "back",
    "click",
    paused(() => moveBy(-1)),
  );
  on(
    "forward",
    "click",
    paused(() => moveBy(1)),
  );
  on(
    "step",
    "input",
    paused((slider) => goToStep(longestPath().steps[slider.valueAsNumber])),
  );
  onNumber(
    "step-number",
    (step) => step >= 0,
    paused((step) => goToStep(Math.floor(step))),
  );
}

function connectSettings() {
  on("scenes", "click", (button) => button.matches("button") && showScene(button.textContent));
  on("scale", "click", () => {
    switchTo("columns", "scaled");
    part("play").focus({ preventScroll: true }); // the button that had the focus is gone
  });
  on("rate", "input", (slider) => change({ rate: fromSlider(slider.valueAsNumber) }));
  onNumber(
    "rate-number",
    (rate) => rate > 0,
    (rate) => {
      state.rateRange = null;
      change({ rate });
    },
  );
  on("momentum", "input", (slider) => change({ momentum: slider.valueAsNumber }));
  onNumber(
    "momentum-number",
    (momentum) => momentum >= 0 && momentum < 1,
    (momentum) => change({ momentum }),
  );
  for (const id of ["columns", "method"])
    on(id, "change", (radio) => switchTo(radio.name, radio.value));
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
  part("model-chart").hidden = !(isTable && problem.isLive);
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
