// The contours of a height over a plot, by marching squares, with a shade that deepens downhill.

const CELL = 4; // pixels on each side of a square
const CONTOURS = 9;
const SHADE = [70, 150, 210]; // a blue that shows on light and on dark paper
const DEEPEST_SHADE = 70; // of 255

let lastContours = {};

/** `key` changes when `heightAt(x, y)` does. Until then the last contours serve again. */
function drawContours(plot, canvas, heightAt, key) {
  const fullKey = JSON.stringify([key, plot.x.domain, plot.y.domain, plot.width, plot.height]);
  if (lastContours.key !== fullKey) {
    const grid = sampleHeights(plot, heightAt);
    const levels = chooseLevels(grid);
    shade(canvas, plot, grid, levels.at(-1));
    lastContours = { key: fullKey, d: levels.map((level) => trace(plot, grid, level)).join("") };
  }
  plot.add(svg("path", { class: "ring", d: lastContours.d }));
}

/** Returns rows of √(height − lowest). That is straight on a valley's side, and interpolates. */
function sampleHeights(plot, heightAt) {
  const spread = ([from, to], pixels) => {
    const count = Math.ceil(pixels / CELL);
    return range(count + 1).map((i) => from + ((to - from) * i) / count);
  };
  const xs = spread(plot.x.domain, plot.width);
  const ys = spread(plot.y.domain.toReversed(), plot.height);
  const heights = ys.map((y) => xs.map((x) => heightAt(x, y)));
  const lowest = smallest(heights.flat().filter(Number.isFinite));
  return heights.map((row) => row.map((height) => Math.sqrt(height - lowest)));
}

/** The levels are quantiles, which gives rings to a hollow as well as to the walls around it. */
function chooseLevels(grid) {
  const sorted = Float64Array.from(grid.flat().filter(Number.isFinite)).sort();
  const shares = range(CONTOURS).map((i) => ((i + 1) / (CONTOURS + 0.5)) ** 1.7);
  return shares.map((share) => sorted[Math.floor(share * sorted.length)]);
}

function shade(canvas, plot, grid, highest) {
  canvas.width = grid[0].length;
  canvas.height = grid.length;
  for (const side of ["left", "top", "width", "height"]) canvas.style[side] = `${plot[side]}px`;
  const image = new ImageData(canvas.width, canvas.height);
  grid.flat().forEach((height, i) => {
    image.data.set([...SHADE, DEEPEST_SHADE * (1 - height / highest)], 4 * i);
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
}

// A square's corners, in order around it.
const CORNERS = [
  [0, 0],
  [1, 0],
  [1, 1],
  [0, 1],
];

/** Returns the contour at a level, as a path with a short line in each square that it crosses. */
function trace(plot, grid, level) {
  const cellWidth = plot.width / (grid[0].length - 1);
  const cellHeight = plot.height / (grid.length - 1);
  let d = "";
  for (let row = 0; row < grid.length - 1; row++) {
    for (let column = 0; column < grid[0].length - 1; column++) {
      const heights = CORNERS.map(([x, y]) => grid[row + y][column + x] - level);
      if (!heights.every(Number.isFinite)) continue;
      let command = "M";
      CORNERS.forEach(([x, y], i) => {
        const next = (i + 1) % 4;
        if (heights[i] < 0 === heights[next] < 0) return;
        const share = heights[i] / (heights[i] - heights[next]);
        const across = column + x + share * (CORNERS[next][0] - x);
        const down = row + y + share * (CORNERS[next][1] - y);
        d += command + pixel([across * cellWidth, down * cellHeight]);
        command = command === "M" ? "L" : "M";
      });
    }
  }
  return d;
}
