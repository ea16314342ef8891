"use strict";
// Users' names reach the page through textContent alone.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const paths = [...byId("areas").children];
const uninhabited = new Set(data.uninhabited);
let chosen = null;

function make(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

function unpack(packed) {
  if (!packed.values) {
    const view = new DataView(Uint8Array.from(atob(packed.bytes), (each) => each.charCodeAt(0)).buffer);
    const whole = paths.map((_, area) => view.getInt16(2 * area, true));
    packed.values = whole.map((value) => (value === -32768 ? NaN : value * packed.step));
  }
  return packed.values;
}

const currentType = () => data.types[byId("type").value];
const layerOf = (name) => unpack(currentType().layers[name]);
const missingShares = () => (currentType().layers.missing ? layerOf("missing") : paths.map(() => 0));
const oddsOf = (name) => unpack(data.odds[currentType().reporter][name]);
const percent = (value) => (value < 0.005 ? "under 1%" : value > 0.995 ? "over 99%" : `${Math.round(100 * value)}%`);
const count = (value) => Math.round(value).toLocaleString("en");
const nameOf = (area) => data.names[area];

function quantile(values, share) {
  const sorted = values.filter((value) => !Number.isNaN(value)).sort((a, b) => a - b);
  return sorted[Math.floor(share * (sorted.length - 1))];
}

function inUnits(rating) {
  const [mean, sd] = currentType().units ?? [0, 1];
  return mean + sd * rating;
}

function formatRating(value) {
  const sd = Math.abs(currentType().units?.[1] ?? 1);
  return value.toFixed(Math.max(0, Math.min(6, 2 - Math.round(Math.log10(sd)))));
}

function ratingText(area) {
  const mean = layerOf("rating")[area];
  const reach = data.reach * layerOf("sd")[area];
  const ends = currentType().layers.lower ? [layerOf("lower")[area], layerOf("upper")[area]] : [mean - reach, mean + reach];
  const [low, high] = ends.map(inUnits).sort((a, b) => a - b);
  return `${formatRating(inUnits(mean))} (${formatRating(low)} to ${formatRating(high)})`;
}

function unitsText() {
  const units = currentType().units;
  if (!units) return "in standard deviations from the city's average, where higher is better";
  return `in the inspector's units, where ${units[1] > 0 ? "higher" : "lower"} is better`;
}

function amountLayer(name, meaning, format, colours = "amount") {
  const values = layerOf(name);
  const high = quantile(values, 0.98) || quantile(values, 1) || 1;
  return { values, low: 0, high, colours, meaning, ends: [format(0), `${format(high)} or more`] };
}

const LAYERS = {
  Condition() {
    const values = layerOf("rating");
    const [low, middle, high] = [0.01, 0.5, 0.99].map((share) => quantile(values, share));
    const ends = [`worse (${formatRating(inUnits(low))})`, `better (${formatRating(inUnits(high))})`];
    // Each side of the median has its own stretch, so that the legend stays on the inspector's scale.
    const sides = values.map((value) => (value - middle) / ((value < middle ? middle - low : high - middle) || 1));
    return { values: sides, low: -1, high: 1, colours: "diverging", ends, meaning: `The estimated rating, ${unitsText()}.` };
  },
  "Chance of being among the worst": () => ({
    values: layerOf("worst"), low: 0, high: 1, colours: "chance", ends: ["0%", "100%"],
    meaning: `The probability of being among the ${data.k} worst areas.`,
  }),
  Uncertainty() {
    const unit = Math.abs(currentType().units?.[1] ?? 1);
    return amountLayer("sd", "The rating's standard error. Darker is less sure.", (value) => formatRating(unit * value));
  },
  "Under-reporting"() {
    const values = oddsOf("odds");
    const reach = quantile(values.map(Math.abs), 0.98) || 1;
    const ends = [`under-reports (×${Math.exp(-reach).toFixed(2)})`, `reports more (×${Math.exp(reach).toFixed(2)})`];
    const scope = currentType().reporter ? "for this type" : "over all inspected types";
    const meaning = `Odds of reporting against an average area in the same condition, ${scope}.`;
    return { values, low: -reach, high: reach, colours: "diverging", ends, meaning };
  },
  Reports: () => amountLayer("reports", "The number of reports.", count, "chance"),
  Inspections: () => amountLayer("inspections", "The number of inspections.", count),
};
if (!data.odds.length) delete LAYERS["Under-reporting"];

function paint() {
  const { values, low, high, colours, ends, meaning } = LAYERS[byId("layer").value]();
  const scale = data.colours[colours];
  paths.forEach((path, area) => {
    const step = Math.floor((scale.length * (values[area] - low)) / (high - low));
    const blank = uninhabited.has(area) || Number.isNaN(step);
    path.setAttribute("fill", blank ? data.colours.empty : scale[Math.max(0, Math.min(scale.length - 1, step))]);
  });
  byId("swatches").replaceChildren(...scale.map((colour) => {
    const swatch = make("span");
    swatch.style.background = colour;
    return swatch;
  }));
  byId("ends").replaceChildren(...ends.map((text) => make("span", text)));
  // A gap that every area shares is in the audit. The map marks the areas that have less than the rest.
  const missing = missingShares();
  const least = quantile(missing, 0);
  const hatched = paths.filter((_, area) => missing[area] > least + 0.001);
  byId("gaps").setAttribute("d", hatched.map((path) => path.getAttribute("d")).join(""));
  const keys = [uninhabited.size && "Grey areas are uninhabited.", hatched.length && "Hatched areas have a gap in their reports."];
  byId("meaning").textContent = [meaning, ...keys.filter(Boolean)].join(" ");
}

function choose(area) {
  chosen = area;
  byId("chosen").setAttribute("d", paths[area].getAttribute("d"));
  const facts = [[`Rating and 90% interval, ${unitsText()}`, ratingText(area)]];
  if (uninhabited.has(area)) {
    facts.push(["Uninhabited", "Left out of the priority list"]);
  } else {
    facts.push([`Chance of being in the worst ${data.k}`, percent(layerOf("worst")[area])]);
    if (data.odds.length) {
      const [odds, lower, upper] = ["odds", "lower", "upper"].map((name) => Math.exp(oddsOf(name)[area]).toFixed(2));
      facts.push(["Odds of reporting, against an average area", `×${odds} (${lower} to ${upper})`]);
    }
  }
  facts.push(["Data", `${count(layerOf("inspections")[area])} inspections, ${count(layerOf("reports")[area])} reports`]);
  if (missingShares()[area] > 0) facts.push(["Gap in the reports", `${percent(missingShares()[area])} of the time was not observed`]);
  const title = nameOf(area).includes(data.ids[area]) ? nameOf(area) : `${nameOf(area)} (${data.ids[area]})`;
  const list = make("dl", ...facts.flatMap(([term, value]) => [make("dt", term), make("dd", value)]));
  byId("details").replaceChildren(make("h3", title), list);
}

function listRow([area, lower, upper, byReports]) {
  const button = make("button", nameOf(area));
  button.addEventListener("focus", () => choose(area));
  button.addEventListener("click", () => {
    choose(area);
    byId("explore").scrollIntoView();
  });
  const cells = [button, percent(layerOf("worst")[area]), `${count(lower)} to ${count(upper)}`, ratingText(area),
    count(layerOf("inspections")[area]), currentType().reported ? count(byReports) : "n/a"];
  return make("tr", ...cells.map((cell) => make("td", cell)));
}

const CAVEATS = {
  "borrowed coefficients": "This type has no inspections. Its ratings rest on its reports and on coefficients borrowed from the inspected types.",
  "reports only": "There are no inspections at all, so this only ranks areas by their reports.",
  "no data": "This type has neither inspections nor reports here. Its ratings are what the other types suggest.",
};

function showType() {
  const type = currentType();
  const caveats = [CAVEATS[type.basis], type.blurred && "The data cannot tell areas apart for this type."].filter(Boolean);
  byId("basis").textContent = caveats.join(" ");
  byId("basis").hidden = !caveats.length;
  byId("list-type").textContent = type.name;
  byId("list").replaceChildren(...type.list.map(listRow));
  const missed = type.list.filter((row) => row[3] > data.k).length;
  const summary = type.reported ? `Going by report counts would miss ${missed} of these ${data.k} areas.` : "";
  byId("list-summary").textContent = [...caveats, summary, `Ratings are ${unitsText()}.`].join(" ");
  const next = type.next.length ? [make("p", make("strong", "Where to inspect next: "), type.next.map(nameOf).join("; "), ".")] : [];
  const serves = type.serves.length ? [make("p", make("strong", "Whom the list serves. "), type.serves.join(" "))] : [];
  byId("list-notes").replaceChildren(...next, ...serves);
  paint();
  choose(chosen ?? type.list[0][0]);
}

function step(event) {
  const direction = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  if (!direction) return;
  event.preventDefault();
  const [fromX, fromY] = data.centres[chosen];
  const costs = data.centres.map(([x, y]) => {
    const along = (x - fromX) * direction[0] + (y - fromY) * direction[1];
    const across = Math.abs((x - fromX) * direction[1] - (y - fromY) * direction[0]);
    return along > 0 ? along + 2 * across : Infinity;
  });
  const best = costs.reduce((found, cost, area) => (cost < costs[found] ? area : found), chosen);
  choose(best);
}

data.types.forEach((type, at) => {
  byId("type").add(new Option(type.name + (type.basis === "inspections" ? "" : " (no inspections)"), at));
});
Object.keys(LAYERS).forEach((name) => byId("layer").add(new Option(name, name)));
paths.forEach((path, area) => path.addEventListener("pointerenter", () => choose(area)));
byId("map").addEventListener("keydown", step);
byId("type").addEventListener("change", showType);
byId("layer").addEventListener("change", paint);
showType();
