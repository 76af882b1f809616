// The value and the slope of an expression's tree. Each node is looked up in these tables, so no
// text is ever run as code.

// Each function, and its derivative.
const FUNCTIONS = {
  negative: [(x) => -x, () => -1],
  abs: [Math.abs, Math.sign],
  acos: [Math.acos, (x) => -1 / Math.sqrt(1 - x * x)],
  asin: [Math.asin, (x) => 1 / Math.sqrt(1 - x * x)],
  atan: [Math.atan, (x) => 1 / (1 + x * x)],
  cos: [Math.cos, (x) => -Math.sin(x)],
  cosh: [Math.cosh, Math.sinh],
  exp: [Math.exp, Math.exp],
  expm1: [Math.expm1, Math.exp],
  log: [Math.log, (x) => 1 / x],
  log10: [Math.log10, (x) => 1 / (x * Math.LN10)],
  log1p: [Math.log1p, (x) => 1 / (1 + x)],
  log2: [Math.log2, (x) => 1 / (x * Math.LN2)],
  sin: [Math.sin, Math.cos],
  sinh: [Math.sinh, Math.cosh],
  sqrt: [Math.sqrt, (x) => 0.5 / Math.sqrt(x)],
  tan: [Math.tan, (x) => 1 / Math.cos(x) ** 2],
  tanh: [Math.tanh, (x) => 1 / Math.cosh(x) ** 2],
};

// Each operator, and its derivatives by the left and by the right operand.
const OPERATORS = {
  "+": [(a, b) => a + b, () => 1, () => 1],
  "-": [(a, b) => a - b, () => 1, () => -1],
  "*": [(a, b) => a * b, (a, b) => b, (a) => a],
  "/": [(a, b) => a / b, (a, b) => 1 / b, (a, b) => -a / b / b],
  "^": [
    (a, b) => a ** b,
    (a, b) => (b === 0 ? 0 : b * a ** (b - 1)),
    (a, b) => (a === 0 ? 0 : a ** b * Math.log(a)),
  ],
};

/** Returns the value at a point, and the slope along the variable numbered `along`, if any. */
function evaluate(node, point, along) {
  const [operation, first, ...rest] = node;
  if (operation === "number") return { value: first ?? Infinity, slope: 0 };
  if (operation === "variable") return { value: point[first], slope: first === along ? 1 : 0 };

  let result = evaluate(first, point, along);
  if (operation === "^") return chainRule(OPERATORS["^"], result, evaluate(rest[0], point, along));
  if (operation !== "chain") return chainRule(FUNCTIONS[operation], result);
  for (const [operator, operand] of rest) {
    result = chainRule(OPERATORS[operator], result, evaluate(operand, point, along));
  }
  return result;
}

function chainRule([operation, byLeft, byRight], left, right) {
  let slope = 0;
  // A constant operand adds nothing, even where its derivative is undefined.
  if (left.slope !== 0) slope += byLeft(left.value, right?.value) * left.slope;
  if (right && right.slope !== 0) slope += byRight(left.value, right.value) * right.slope;
  return { value: operation(left.value, right?.value), slope };
}
