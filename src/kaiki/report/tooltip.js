// Shows the row behind the point nearest to the pointer, and rings that row in every chart.
const REACH = 24; // pixels, about half a fingertip
const GAP = 14; // pixels between a point and its tooltip

const tooltip = document.createElement("div");
tooltip.id = "tooltip";
tooltip.role = "status";
tooltip.hidden = true;
document.body.append(tooltip);

// Vega keeps each mark's position and data on its element.
function pointsIn(parent) {
  const marks = parent.querySelectorAll(".drawing .mark-symbol > path");
  return [...marks].filter((mark) => mark.__data__?.datum?.row !== undefined);
}

function placeOf(point) {
  return data.tooltips.places[point.__data__.datum.row];
}

function findNearestPoint(drawing, event) {
  const points = pointsIn(drawing);
  if (!points.length) return null;
  const toScreen = points[0].parentNode.getScreenCTM();
  let nearest = null;
  let least = REACH;
  for (const point of points) {
    const { x, y } = new DOMPoint(point.__data__.x, point.__data__.y).matrixTransform(toScreen);
    const distance = Math.hypot(x - event.clientX, y - event.clientY);
    if (distance <= least) {
      nearest = point;
      least = distance;
    }
  }
  return nearest;
}

// Users' text enters the page only as textContent, so it stays text.
function createText(name, text) {
  const element = document.createElement(name);
  element.textContent = text;
  return element;
}

function showRow(point) {
  const { row } = point.__data__.datum;
  const cells = document.createElement("dl");
  for (const column of data.tooltips.columns) {
    cells.append(createText("dt", column.name));
    cells.append(createText("dd", column.cells[column.positions?.[row] ?? row]));
  }
  tooltip.replaceChildren(createText("b", placeOf(point)), cells);
  tooltip.hidden = false;
  moveTooltipTo(point.getBoundingClientRect());
  for (const other of pointsIn(document)) {
    if (placeOf(other) === placeOf(point)) other.dataset.chosen = "";
  }
}

// Above the point if there is room, where a finger does not cover it.
function moveTooltipTo(box) {
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const rightmost = document.documentElement.clientWidth - width - 4;
  const left = Math.max(4, Math.min(box.left + box.width / 2 - width / 2, rightmost));
  const top = box.top > height + GAP ? box.top - height - GAP : box.bottom + GAP;
  tooltip.style.left = `${left + scrollX}px`;
  tooltip.style.top = `${top + scrollY}px`;
}

function hideRow() {
  tooltip.hidden = true;
  for (const point of document.querySelectorAll("[data-chosen]")) delete point.dataset.chosen;
}

function followPointer(event) {
  const drawing = event.target.closest?.(".drawing");
  const point = drawing && findNearestPoint(drawing, event);
  hideRow();
  if (point) showRow(point);
}

document.addEventListener("pointermove", followPointer);
document.addEventListener("pointerdown", followPointer);
document.addEventListener("keydown", (event) => event.key === "Escape" && hideRow());
window.addEventListener("resize", hideRow);
