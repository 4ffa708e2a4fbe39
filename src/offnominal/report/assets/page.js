const drawings = new Map();

function drawOnce(figure) {
  if (!drawings.has(figure)) {
    const spec = JSON.parse(figure.querySelector("script").textContent);
    const drawing = draw(figure.querySelector(".plot"), spec);
    drawings.set(figure, drawing);
    drawing.then(followLinks);
  }
  return drawings.get(figure);
}

function sortBy(header) {
  const table = header.closest("table");
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  for (const other of table.tHead.rows[0].cells) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const words = new Intl.Collator(undefined, { numeric: true });
  const order = (cell) => Number(cell.dataset.order?.replace("inf", "Infinity") ?? -Infinity);
  const compare = (a, b) => order(a) - order(b) || words.compare(a.textContent, b.textContent);
  const rows = [...table.tBodies[0].rows];
  rows.sort((a, b) => sign * compare(a.cells[header.cellIndex], b.cells[header.cellIndex]));
  table.tBodies[0].append(...rows);
}

const figures = [...document.querySelectorAll("figure")];
if (!window.Plotly) figures.splice(0).forEach((figure) => figure.replaceWith("To show its figures, this page must stay in its folder of results."));
const unfolded = (figure) => !figure.closest("details:not([open])");
const watcher = new IntersectionObserver(
  (entries) => entries.forEach(({ isIntersecting, target }) => isIntersecting && unfolded(target) && drawOnce(target)),
  { rootMargin: "400px" },
);
figures.forEach((figure) => watcher.observe(figure));

// A drawn figure cannot reflow while the page is being printed, so it is drawn at the paper's width beforehand.
function fitFigures(printing) {
  document.body.classList.toggle("printing", printing);
  for (const figure of figures.filter(unfolded)) {
    if (drawings.has(figure)) Plotly.relayout(figure.querySelector(".plot"), { autosize: true });
    else if (printing) drawOnce(figure);
  }
}
addEventListener("beforeprint", () => fitFigures(true));
addEventListener("afterprint", () => fitFigures(false));

document.addEventListener("click", async (click) => {
  const { target } = click;
  if (target.matches("a[href^='#']")) {
    click.preventDefault(); // inside a notebook's frame, following it would load the notebook
    reveal(target.getAttribute("href").slice(1));
  } else if (target.matches("th button")) {
    sortBy(target.parentElement);
  } else if (target.dataset.format) {
    const figure = target.closest("figure");
    const { format } = target.dataset;
    const size = { width: null, height: null, scale: format === "png" ? 2 : 1 };
    Plotly.downloadImage(await drawOnce(figure), { format, filename: figure.dataset.name, ...size });
  }
});

alignNumbers(document);
if (location.hash) reveal(location.hash.slice(1));
