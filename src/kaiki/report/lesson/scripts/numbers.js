// Vectors, matrices as lists of rows, and numbers as text.

const range = (count) => Array.from({ length: count }, (_, i) => i);
const clamp = (x, low, high) => Math.min(Math.max(x, low), high);
const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);

function dot(a, b) {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += a[i] * b[i];
  return sum;
}

const distance = (a, b) => Math.hypot(...a.map((x, i) => x - b[i]));

/** Returns M·v. */
const multiply = (matrix, vector) => matrix.map((row) => dot(row, vector));

/** Returns vᵀ·M: the sum of the rows, each times its entry of v. */
function combine(vector, matrix) {
  const sum = matrix[0].map(() => 0);
  matrix.forEach((row, i) => {
    for (let j = 0; j < row.length; j++) sum[j] += vector[i] * row[j];
  });
  return sum;
}

const rounded = (x, digits) => Number(x.toPrecision(digits));

/** Shortens a rate, and keeps it on the safe side. */
function roundDown(rate, digits) {
  const nearest = rounded(rate, digits);
  if (nearest <= rate * (1 + 1e-14)) return nearest;
  return rounded(nearest - 10 ** (Math.floor(Math.log10(rate)) + 1 - digits), digits);
}

function written(x, digits = 4) {
  if (!Number.isFinite(x)) return "overflow";
  const size = Math.abs(x);
  if (size === 0) return "0";
  const useGrouping = size >= 1e4; // so that a year has no comma
  const isPlain = size >= 1e-4 && size < 1e9;
  const text = isPlain
    ? x.toLocaleString("en", { maximumSignificantDigits: digits, useGrouping })
    : rounded(x, digits).toExponential().replace("e+", "e");
  return text.replaceAll("-", "−");
}

const whole = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const subscript = (index) => String(index).replace(/\d/g, (digit) => "₀₁₂₃₄₅₆₇₈₉"[digit]);
const isoDate = (days) => new Date(days * 86_400_000).toISOString().split("T")[0];

function writtenPoint(point) {
  const text = point.map((x) => written(x)).join(", ");
  return point.length === 1 ? text : `(${text})`;
}
