// Draw whatever the address asks for, and only the parts that changed.
function show() {
  const before = { ...view };
  readAddress(layerNames);
  if (view.type !== before.type) {
    byId("layer").replaceChildren(...layerNames().map((name) => new Option(name, name)));
    showList();
    showDistricts();
    annotate();
  }
  if (view.type !== before.type || view.layer !== before.layer) paint();
  byId("type").value = data.types.indexOf(view.type);
  byId("layer").value = view.layer;
  showArea();
}

for (const [label, inspected] of [["With inspections", true], [data.inspected ? "Without inspections" : "Types", false]]) {
  const options = data.types.flatMap((type, at) => ((type.basis === "inspections") === inspected ? new Option(type.name, at) : []));
  if (options.length) byId("type").append(Object.assign(make("optgroup", ...options), { label }));
}
byId("type").addEventListener("change", (event) => go({ type: data.types[event.target.value] }));
byId("layer").addEventListener("change", (event) => go({ layer: event.target.value }));
// The address holds the view, so the contents' links only scroll.
document.querySelectorAll("nav a").forEach((link) => link.addEventListener("click", (event) => {
  event.preventDefault();
  const section = byId(link.hash.slice(1));
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  section.scrollIntoView();
}));
let closed = [];
addEventListener("beforeprint", () => {
  closed = [...document.querySelectorAll("details:not([open])")];
  closed.forEach((each) => each.toggleAttribute("open", true));
});
addEventListener("afterprint", () => closed.forEach((each) => each.toggleAttribute("open", false)));
addEventListener("hashchange", show);
show();
listenToMap();
listenToSearch();
addDownloads();
if (view.area !== null) reveal(view.area);
if (location.hash.includes("=")) byId("explore").scrollIntoView();
