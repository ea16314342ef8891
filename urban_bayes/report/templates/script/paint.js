// The map's colours, and its legend.
const paths = [...byId("areas").children];

function paint() {
  const { values, low, high, colours, ends, meaning, clear, doubt } = LAYERS[view.layer][1]();
  const scale = data.colours[colours];
  const blank = values.map((value, area) => Number.isNaN(value) || (data.inspected && uninhabited.has(area)));
  paths.forEach((path, area) => {
    const step = Math.max(0, Math.min(scale.length - 1, Math.floor((scale.length * (values[area] - low)) / (high - low))));
    path.setAttribute("fill", blank[area] ? data.colours.empty : scale[step]);
    path.classList.toggle("unsure", Boolean(clear) && !blank[area] && !clear[area]);
  });
  byId("swatches").replaceChildren(...scale.map((colour) => Object.assign(make("span"), { style: `background: ${colour}` })));
  byId("ends").replaceChildren(...ends.map((text) => make("span", text)));
  // A gap that every area shares is in the audit. The map marks the areas that have less than the rest.
  const missing = layerOf("missing");
  const least = quantile(missing, 0);
  const hatched = paths.filter((_, area) => missing[area] > least + 0.001);
  byId("gaps").setAttribute("d", hatched.map((path) => path.getAttribute("d")).join(""));
  const nothing = Boolean(clear) && !clear.some((each, area) => each && !blank[area]);
  byId("nothing").textContent = nothing ? `Nothing is clear here: the data do not show any area to ${doubt}.` : "";
  byId("nothing").hidden = !nothing;
  byId("meaning").textContent = [
    meaning,
    clear && `Faint areas do not clearly ${doubt}.`,
    blank.includes(true) && "Grey areas have too few residents, or no data.",
    hatched.length && "Hatched areas have a known or likely gap in their reports.",
  ].filter(Boolean).join(" ");
}
