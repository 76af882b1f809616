// The rings that move the starts, by mouse, finger or arrow key.

const KEY_STEPS = 50; // presses of an arrow key that cross a plot

/** Moves a start by some pixels from where it was. */
function moveStart(number, from, [right, down]) {
  const moves = [
    (right / landscape.width) * span(landscape.x.domain),
    (-down / landscape.height) * span(landscape.y.domain),
  ];
  const start = [...from];
  state.pair.forEach((j, axis) => (start[j] += moves[axis]));
  if (!Number.isFinite(spaces[state.run.columns].cost(start))) return;
  change({ starts: state.run.starts.with(number, start) });
}

function addHandle(number) {
  const label = `Start ${number + 1}. Drag it, or use the arrow keys.`;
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
    const direction = {
      ArrowLeft: [-1, 0],
      ArrowRight: [1, 0],
      ArrowUp: [0, -1],
      ArrowDown: [0, 1],
    }[event.key];
    if (!direction) return;
    event.preventDefault();
    state.lead = number;
    const pixels = direction.map((sign) => (sign * landscape.width) / KEY_STEPS);
    moveStart(number, state.run.starts[number], pixels);
  });
}
