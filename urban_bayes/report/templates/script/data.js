// The packed data, and the view that the address holds. Users' names reach the page as text nodes alone.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const uninhabited = new Set(data.uninhabited);
const everyArea = data.ids.map((_, area) => area);
const view = { type: null, layer: null, area: null };

function unpack(packed) {
  if (!packed.values) {
    const bytes = new DataView(Uint8Array.from(atob(packed.bytes), (each) => each.charCodeAt(0)).buffer);
    const whole = Array.from({ length: bytes.byteLength / 2 }, (_, at) => bytes.getInt16(2 * at, true));
    packed.values = whole.map((value) => (value === -32768 ? NaN : value * packed.step));
  }
  return packed.values;
}

const layerOf = (name) => (view.type.layers[name] ? unpack(view.type.layers[name]) : everyArea.map(() => 0));
const reporter = () => data.reporters[view.type.reporter];
// An estimate is [mean, lower, upper].
const estimateIn = (columns, at, mean = "mean") => [mean, "lower", "upper"].map((name) => unpack(columns[name])[at]);
const around = (mean, sd) => [mean, mean - data.reach * sd, mean + data.reach * sd];
const changeOf = (area) => around(layerOf("change")[area], layerOf("change_sd")[area]);
const oddsOf = (area) => estimateIn(reporter().odds, area, "odds");
const perThousand = (area) => (1000 * layerOf("reports")[area]) / unpack(data.population)[area];
const hasFeed = (area) => view.type.reported && layerOf("missing")[area] < 0.995;

function ratingOf(area) {
  const layers = view.type.layers;
  return layers.lower ? estimateIn(layers, area, "rating") : around(layerOf("rating")[area], layerOf("sd")[area]);
}

function readAddress(layers) {
  const asked = new URLSearchParams(location.hash.slice(1));
  const named = (name) => data.types.find((type) => type.name === name);
  const area = data.ids.indexOf(asked.get("area"));
  view.type = named(asked.get("type")) ?? named(data.first);
  view.layer = layers().find((name) => name === asked.get("layer")) ?? layers()[0];
  view.area = area < 0 ? null : area;
}

// Every change of view goes through the address, so that a link, a reload and Back all give the same.
function go(change) {
  const { type, layer, area } = { ...view, ...change };
  location.hash = new URLSearchParams({ type: type.name, layer, ...(area === null ? {} : { area: data.ids[area] }) });
}
