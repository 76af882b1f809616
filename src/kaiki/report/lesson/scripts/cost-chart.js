// The cost along each path: by step, or by rows read where batch and stochastic descent meet.

const WIDE_RANGE = 30; // costs or lengths that differ this many times go on a logarithmic axis
const LONG_RUN = 100; // steps: past this, the first ones need a logarithmic axis to be seen

function drawCostChart(shown, lead) {
  const isByRows = shown.some(({ run }) => run.method !== lead.run.method);
  const work = (run, step) => (isByRows ? step * rowsPerStep(run) : step);
  // A perfect fit has a cost of 0, for which a logarithmic axis has no place.
  const floor = isTable ? ARRIVED * nearExcess : -Infinity;

  const isLeadDiverging = lead.path.status === "diverged";
  const costs = isTable ? [Math.max(leastCost, floor)] : [];
  let lastWork = 1;
  for (const { run, path, frame } of shown) {
    const isLead = path === lead.path;
    if (path.status === "diverged" && !isLead) continue;
    // Beside a diverging run, the other is shown only as far as that has come.
    const end = isLead ? Math.max(frame, lastFrameInView(path)) : path.steps.length - 1;
    if (isLead || !isLeadDiverging) lastWork = Math.max(lastWork, work(run, path.steps[end]));
    costs.push(...framesBetween(0, end).map((i) => Math.max(path.costs[i], floor)));
  }

  const isLogCost = isTable && largest(costs) > WIDE_RANGE * smallest(costs);
  const isLogWork = isByRows || lastWork > Math.min(LONG_RUN, WIDE_RANGE * lastStepOf(lead.run));
  const steps = linearAxis(extent([0, lastWork], 0.03));
  const wholeSteps = { ...steps, ticks: (count) => steps.ticks(count).filter(Number.isInteger) };
  const logNote = (isLog) => (isLog ? " (log scale)" : "");
  const plot = startPlot(part("cost-chart"), {
    title: `The ${isTable ? "cost" : "value"} by ${isByRows ? "rows read" : "step"}`,
    about: describeCostChart(lead.run, isByRows),
    xTitle: (isByRows ? "Rows read" : "Step") + logNote(isLogWork),
    yTitle: nameCost() + logNote(isLogCost),
    x: isLogWork ? countingAxis(lastWork) : wholeSteps,
    y: isLogCost
      ? logAxis(extent(costs.map(Math.log10), 0.1).map((x) => 10 ** x))
      : linearAxis(extent(costs, 0.1)),
  });

  const hasMinimum = isTable && leastCost > floor;
  if (hasMinimum) drawLines(plot, [plot.x.domain.map((x) => [x, leastCost])], "guide");
  for (const { run, path, frame, role } of shown) {
    const pointAt = (i) => [work(run, path.steps[i]), Math.max(path.costs[i], floor)];
    const waits = isByRows && run.method === "batch";
    drawTrail(plot, path, frame, pointAt, role, waits ? asStairs : undefined);
  }
  if (hasMinimum) {
    const leftEnd = plot.place([plot.x.domain[0], leastCost]);
    drawLabel(plot, leftEnd, `minimum ${written(leastCost)}`, 7);
  }
}

function describeCostChart(run, isByRows) {
  if (isByRows) {
    const rows = counted(problem.rowCount, "row");
    return `Rows read measure the work: a batch step reads ${rows}, and a stochastic step one.`;
  }
  if (run.method === "stochastic") return "A step that suits one row may raise the whole cost.";
  if (run.momentum) return "With momentum a run may swing past the bottom before it settles.";
  return "With a good rate it falls and becomes flat. If it rises, the rate is too large.";
}

/** A batch run's cost stays as it is until the step has read its last row. */
function asStairs(points) {
  return points.flatMap((point, i) => (i ? [[point[0], points[i - 1][1]], point] : [point]));
}
