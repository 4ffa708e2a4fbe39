"use strict";
const TEMPLATE = { layout: {{ layout|tojson }} };
const CONFIG = {
  responsive: true,
  displaylogo: false,
  showTips: false,
  modeBarButtons: [["zoom2d", "pan2d", "resetScale2d"]],
};

function draw(plot, spec) {
  const layout = { template: TEMPLATE, modebar: { orientation: "v" }, ...spec.layout };
  return Plotly.react(plot, spec.data, layout, CONFIG);
}

