// Draws each chart at the width that the page gives it.
const data = JSON.parse(document.getElementById("data").textContent);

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
}

for (const box of document.querySelectorAll("[data-chart]")) {
  embed(box, data.charts[box.dataset.chart]);
}
