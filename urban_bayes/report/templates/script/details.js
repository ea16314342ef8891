// The pinned area's figures, and its trajectory.
function factsOf(area) {
  const facts = [];
  if (data.inspected) {
    const { meaning, average } = view.type.shown;
    const city = view.type.layers.lower ? `, against ${score(inUnits(average))} across the city` : "";
    facts.push([`Condition: ${meaning}`, ratingText(ratingOf(area)) + city]);
    facts.push([`Chance of being in the worst ${data.k}`, uninhabited.has(area) ? "uninhabited, so not ranked" : percent(layerOf("worst")[area])]);
    if (view.type.layers.change) facts.push([`Change since ${data.since}`, changeText(changeOf(area))]);
    if (reporter()) facts.push([`Odds of reporting now, against an average area, ${scope()}`, withInterval(oddsOf(area).map(Math.exp), (odds) => `×${odds.toFixed(2)}`)]);
    if (reporter()?.lost) facts.push([`Missing reports over the whole window, ${scope()}`, withInterval(estimateIn(reporter().lost, area), count)]);
    facts.push(["Inspections", count(layerOf("inspections")[area])]);
  }
  const missing = layerOf("missing")[area];
  facts.push(["Reports", reportsText(area) + (missing > 0.005 && hasFeed(area) ? `, with a known or likely gap for ${percent(missing)} of the time` : "")]);
  if (!data.inspected && hasFeed(area)) facts.push(["Per 1,000 residents", oneDigit(perThousand(area))]);
  return facts;
}

function trajectoryOf(area) {
  const epochs = data.epochs.length - 1;
  const [mean, lower, upper, scores] = ["mean", "lower", "upper", "score"].map((name) => unpack(view.type.path[name]).slice(area * epochs, (area + 1) * epochs).map(inUnits));
  const [low, high] = [0, 1].map((share) => quantile([...lower, ...upper, ...scores], share));
  const [x, y] = [(at) => 48 + (264 * (at + 0.5)) / epochs, (value) => 82 - (74 * (value - low)) / (high - low || 1)];
  const points = (values) => values.map((value, at) => `${x(at)},${y(value)}`);
  const label = (text, atX, atY, anchor = "end") => makeSvg("text", { x: atX, y: atY, "text-anchor": anchor }, text);
  const chart = makeSvg(
    "svg", { viewBox: "0 0 320 102", role: "img", "aria-label": `The estimate went from ${score(mean[0])} to ${score(mean.at(-1))}.` },
    makeSvg("polygon", { points: [...points(lower), ...points(upper).reverse()].join(" ") }),
    makeSvg("polyline", { points: points(mean).join(" ") }),
    ...scores.flatMap((value, at) => (Number.isNaN(value) ? [] : makeSvg("circle", { cx: x(at), cy: y(value), r: 2.5 }))),
    label(score(high), 42, 12), label(score(low), 42, 85), label(data.epochs[0], 48, 99, "start"), label(data.epochs.at(-1), 312, 99),
  );
  const dots = scores.some((value) => !Number.isNaN(value)) ? " Dots are the inspections' own averages." : "";
  return make("figure", chart, make("figcaption", `The estimate over time, with its interval.${dots}`));
}

function showArea() {
  const area = view.area;
  byId("chosen").setAttribute("d", area === null ? "" : paths[area].getAttribute("d"));
  document.querySelectorAll("#list tbody tr").forEach((row) => row.classList.toggle("pinned", row.dataset.key === String(area)));
  if (area === null) {
    byId("details").replaceChildren(make("p", "Click an area or a row of the list, or search, to see its figures."));
    return;
  }
  const district = data.districts[data.district[area]];
  const title = titleOf(area) + (district && !titleOf(area).includes(district) ? `, district ${district}` : "");
  const list = make("dl", ...factsOf(area).map(([term, value]) => make("div", make("dt", term), make("dd", value))));
  byId("details").replaceChildren(make("h3", title), list, ...(view.type.path ? [trajectoryOf(area)] : []));
}
