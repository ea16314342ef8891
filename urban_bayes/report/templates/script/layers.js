// What each layer colours, and in which areas the data are too thin to say.
const leavesOut = ([, lower, upper], value) => lower > value || upper < value;
const scope = () => (view.type.reporter ? "for this type" : "over all inspected types");

function amountLayer(values, meaning, format, colours = "chance") {
  const high = quantile(values, 0.98) || quantile(values, 1) || 1;
  return { values, low: 0, high, colours, meaning, ends: [format(0), `${format(high)} or more`] };
}

// Estimates on both sides of 0, where a negative one is the bad news.
function twoSidedLayer(estimates, ends, meaning, doubt) {
  const values = estimates.map(([mean]) => mean);
  const widths = estimates.map(([, lower, upper]) => (upper - lower) / 4);
  const reach = Math.max(quantile(values.map(Math.abs), 0.98), quantile(widths, 0.5)) || 1;
  const clear = estimates.map((each) => leavesOut(each, 0));
  return { values, low: -reach, high: reach, colours: "diverging", ends: ends(reach), meaning, clear, doubt };
}

function conditionLayer() {
  const { average, meaning } = view.type.shown;
  const values = layerOf("rating");
  const [low, high] = [Math.min(quantile(values, 0.01), average), Math.max(quantile(values, 0.99), average)];
  return {
    // Each side of the average has its own stretch, so that the legend stays on the inspector's scale.
    values: values.map((value) => (value - average) / ((value < average ? average - low : high - average) || 1)),
    low: -1, high: 1, colours: "diverging",
    ends: [`worse (${score(inUnits(low))})`, `city (${score(inUnits(average))})`, `better (${score(inUnits(high))})`],
    meaning: `The estimated condition: ${meaning}.`,
    clear: everyArea.map((area) => leavesOut(ratingOf(area), average)),
    doubt: "differ from the city's average",
  };
}

const fed = (values) => values.map((value, area) => (hasFeed(area) ? value : NaN));
// Each has a test of whether the type has it, and a maker.
const LAYERS = {
  Condition: [() => data.inspected, conditionLayer],
  "Chance of being among the worst": [() => data.inspected, () => ({
    values: layerOf("worst"), low: 0, high: 1, colours: "chance", ends: ["0%", "100%"],
    meaning: `The probability of being among the ${data.k} worst areas.`,
  })],
  Change: [() => view.type.layers.change, () => twoSidedLayer(
    everyArea.map(changeOf),
    (reach) => [`worse (${signed(-reach * view.type.shown.unit)})`, `better (${signed(reach * view.type.shown.unit)})`],
    `The change since ${data.since}${view.type.layers.lower ? "" : ", against the city's"}.`, "get better or worse",
  )],
  Uncertainty: [() => data.inspected, () => amountLayer(
    layerOf("sd").map((sd) => Math.abs(view.type.shown.unit) * sd), "The estimate's standard error. Darker is less sure.", score, "amount",
  )],
  "Under-reporting": [() => reporter(), () => twoSidedLayer(
    everyArea.map(oddsOf),
    (reach) => [`under-reports (×${Math.exp(-reach).toFixed(2)})`, `reports more (×${Math.exp(reach).toFixed(2)})`],
    `The odds of reporting against an average area in the same condition, ${scope()}.`, "differ from an average area",
  )],
  "Missing reports": [() => reporter()?.lost, () => twoSidedLayer(
    everyArea.map((area) => estimateIn(reporter().lost, area)).map(([mean, lower, upper]) => [-mean, -upper, -lower]),
    (reach) => [`${count(reach)} missing`, `${count(reach)} extra`],
    `How many more reports an area would have made at the city's typical willingness, ${scope()}.`, "have reports missing or extra",
  )],
  Reports: [() => view.type.reported, () => amountLayer(fed(layerOf("reports")), "The number of reports.", count)],
  "Reports per 1,000 residents": [
    () => view.type.reported && unpack(data.population).some((each) => each > 0),
    () => amountLayer(fed(everyArea.map(perThousand)), "The number of reports for every 1,000 residents.", oneDigit),
  ],
  Inspections: [() => view.type.layers.inspections, () => amountLayer(layerOf("inspections"), "The number of inspections.", count, "amount")],
};
const layerNames = () => Object.keys(LAYERS).filter((name) => LAYERS[name][0]());
