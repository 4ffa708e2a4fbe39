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
  const traces = spec.x ? spec.data.map((trace) => ({ x: { ...spec.x }, ...trace })) : spec.data; // one x for all
  return Plotly.react(plot, traces, layout, CONFIG);
}

function reveal(anchor) {
  const target = document.getElementById(anchor);
  for (let part = target; part; part = part.parentElement) if (part.tagName === "DETAILS") part.open = true;
  target?.scrollIntoView();
}

// A point whose trace has the meta "links" carries the anchor of a section.
function followLinks(plot) {
  plot.on("plotly_click", ({ points: [point] }) => point.data.meta === "links" && reveal(point.customdata));
}

function alignNumbers(within) {
  for (const header of within.querySelectorAll("th.number")) {
    for (const row of header.closest("table").tBodies[0].rows) row.cells[header.cellIndex].classList.add("number");
  }
}

