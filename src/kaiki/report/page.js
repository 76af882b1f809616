// Draws each chart at the width that the page gives it.
const data = JSON.parse(document.getElementById("data").textContent);
const views = new Map();

async function embed(box, spec) {
  const layout = {
    width: box.clientWidth || 320,
    autosize: { type: "fit-x", contains: "padding" },
    padding: 3,
    background: "transparent",
    config: data.config,
  };
  const options = {
    mode: "vega-lite",
    renderer: "svg",
    actions: false,
    tooltip: false,
    defaultStyle: false,
  };
  const { view } = await vegaEmbed(box, { ...spec, ...layout }, options);
  new ResizeObserver(() => {
    if (box.clientWidth && box.clientWidth !== view.width()) {
      view.width(box.clientWidth).runAsync();
    }
  }).observe(box);
  return view;
}

function chartView(number) {
  if (!views.has(number)) views.set(number, embed(document.querySelector(`#chart${number} .drawing`), data.charts[number]));
  return views.get(number);
}

for (const figure of document.querySelectorAll("figure:not([hidden]):has(.drawing)")) chartView(Number(figure.id.replace("chart", "")));
