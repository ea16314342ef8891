// The type's list of areas, and its table of districts.
const CAVEATS = {
  "borrowed coefficients": "This type has no inspections. Its ratings rest on its reports, and on what is borrowed from the inspected types.",
  "no data": "This type has neither inspections nor reports here. Its ratings are what the other types suggest.",
};

function listColumns() {
  const place = (row) => view.type.list.indexOf(row) + 1;
  const gapped = ([area]) => layerOf("missing")[area] > 0.1;
  const name = (row) => make("span", button(data.names[row[0]], () => choose(row[0])), ...(gapped(row) ? [" ", make("small", "(gap in reports)")] : []));
  const layer = (key) => ([area]) => layerOf(key)[area];
  const first = [["No.", (row) => String(place(row)), place], ["Area", name, ([area]) => data.names[area]]];
  const reports = ["Reports", ([area]) => reportsText(area), layer("reports")];
  if (!data.inspected) return [...first, reports, ["Per 1,000 residents", ([area]) => oneDigit(perThousand(area)), ([area]) => perThousand(area)]];
  return [
    ...first,
    [view.type.shown.percent ? "Visits that fail" : "Condition", ([area]) => ratingText(ratingOf(area)), layer("rating")],
    [`Chance of worst ${data.k}`, ([area]) => percent(layerOf("worst")[area]), layer("worst")],
    ["Likely rank", ([, lower, upper]) => `${count(lower)} to ${count(upper)}`, ([, , upper]) => upper],
    ["Visits", ([area]) => count(layerOf("inspections")[area]), layer("inspections")],
    reports,
  ];
}

function showList() {
  const type = view.type;
  const caveats = [CAVEATS[type.basis], type.blurred && "The data cannot tell areas apart for this type."].filter(Boolean);
  byId("basis").textContent = caveats.join(" ");
  byId("basis").hidden = !caveats.length;
  byId("list-title").textContent = `${data.inspected ? "Priority areas" : "Most reports"}: ${type.name}`;
  fillTable(byId("list"), listColumns(), type.list, ([area]) => area);
  if (!data.inspected) return;
  const missed = type.list.filter((row) => row[3] > data.k).length;
  const notes = [
    ["Units. ", `Condition is ${type.shown.meaning}. Brackets hold 90% intervals.`],
    type.reported && ["Against the reports. ", `Going by report counts would miss ${missed} of these ${data.k} areas.`],
    type.next.length && ["Where to inspect next. ", `${type.next.map((area) => data.names[area]).join("; ")}.`],
    type.serves.length && ["Whom the list serves. ", type.serves.join(" ")],
  ];
  byId("list-notes").replaceChildren(...notes.filter(Boolean).map(([head, text]) => make("p", make("strong", head), text)));
}

function showDistricts() {
  if (!data.districts.length) return;
  const { districts, district_change: change, reported } = view.type;
  const lost = view.type.reporter && reporter().district_lost;
  const value = (columns, name) => (at) => unpack(columns[name])[at];
  const heard = (at) => data.district.some((district, area) => district === at && hasFeed(area));
  const columns = [
    ["District", (at) => data.districts[at], (at) => data.districts[at]],
    data.inspected && [view.type.shown.percent ? "Visits that fail" : "Condition", (at) => ratingText(estimateIn(districts, at)), value(districts, "mean")],
    change && [`Change since ${data.since}`, (at) => changeText(estimateIn(change, at)), value(change, "mean")],
    data.inspected && ["Visits", (at) => count(value(districts, "inspections")(at)), value(districts, "inspections")],
    ["Reports", (at) => (reported && heard(at) ? count(value(districts, "reports")(at)) : "no feed"), value(districts, "reports")],
    lost && ["Missing reports", (at) => (heard(at) ? withInterval(estimateIn(lost, at), count) : "n/a"), value(lost, "mean")],
  ];
  const key = data.inspected ? value(districts, "mean") : (at) => -value(districts, "reports")(at);
  byId("districts-title").textContent = `Districts: ${view.type.name}`;
  fillTable(byId("districts"), columns.filter(Boolean), data.districts.map((_, at) => at).sort((one, other) => key(one) - key(other)));
}
