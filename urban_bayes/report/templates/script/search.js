// Finding an area by its name, its id or its district.
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const searched = everyArea.map((area) => folded(`${titleOf(area)} ${data.districts[data.district[area]] ?? ""}`));
const MOST_FOUND = 8;

function matches(query) {
  const text = folded(query).trim();
  const found = text ? everyArea.filter((area) => text.split(/\s+/).every((word) => searched[area].includes(word))) : [];
  const exact = (area) => [data.names[area], data.ids[area]].some((each) => folded(each) === text);
  const closeness = (area) => 2 * exact(area) + searched[area].startsWith(text);
  return found.sort((one, other) => closeness(other) - closeness(one));
}

function listenToSearch() {
  const [input, results] = [byId("search"), byId("found")];
  const pick = (area) => {
    results.replaceChildren();
    choose(area);
    map.focus({ preventScroll: true });
  };
  input.addEventListener("input", () => {
    const found = matches(input.value);
    const items = found.slice(0, MOST_FOUND).map((area) => make("li", button(titleOf(area), () => pick(area))));
    const note = found.length > MOST_FOUND ? `and ${count(found.length - MOST_FOUND)} more` : !found.length && input.value.trim() && "No area matches.";
    results.replaceChildren(...items, ...(note ? [make("li", note)] : []));
  });
  input.addEventListener("keydown", (event) => {
    if (event.key === "Escape") results.replaceChildren();
    if (event.key === "Enter" && matches(input.value).length) pick(matches(input.value)[0]);
  });
}
