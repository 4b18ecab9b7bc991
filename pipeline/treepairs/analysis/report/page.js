const byId = (id) => document.getElementById(id);
const maps = ["before", "map"].filter((name) => name in plots);

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function rowFor(neighbour) {
  const row = document.createElement("tr");
  const name = element(neighbour.point === null ? "span" : "button", neighbour.id);
  if (neighbour.point !== null) name.dataset.point = neighbour.point;
  row.insertCell().append(name);
  row.append(element("td", neighbour.label), element("td", neighbour.distance, "number"));
  return row;
}

// A map's last two traces are rings, for the neighbours and for the point.
function mark(name, groups) {
  const traces = plots[name].data;
  const along = (axis) =>
    groups.map((group) =>
      traces.slice(0, -2).flatMap((trace) => trace[axis].filter((_, at) => group.includes(trace.customdata[at]))),
    );
  Plotly.restyle(name, { x: along("x"), y: along("y") }, [traces.length - 2, traces.length - 1]);
}

function choose(at) {
  const point = points[at];
  byId("chosen").textContent = point.id;
  byId("about").textContent = [point.label && `label ${point.label}`, point.score && `anomaly score ${point.score}`]
    .filter(Boolean)
    .join(" · ");
  byId("neighbours").replaceChildren(...point.neighbours.map(rowFor));
  byId("record").textContent = point.record;
  for (const name of maps) mark(name, [point.neighbours.map((each) => each.point), [at]]);
}

const drawing = Object.entries(plots).map(async ([name, plot]) => {
  await Plotly.newPlot(name, plot.data, plot.layout, { responsive: true, displayModeBar: false });
  byId(name).on("plotly_click", ({ points: [clicked] }) => {
    if (Number.isInteger(clicked.customdata)) choose(clicked.customdata);
  });
});

document.addEventListener("click", (event) => {
  if (event.target.dataset?.point) choose(Number(event.target.dataset.point));
});

Promise.all(drawing).then(() => choose(Number(document.querySelector("[data-point]")?.dataset.point ?? 0)));
