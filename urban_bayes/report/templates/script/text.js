// Numbers as words, and elements from text.
function make(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

function makeSvg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  element.append(...children);
  return element;
}

function button(label, action) {
  const element = make("button", label);
  element.addEventListener("click", action);
  return element;
}

const percent = (value) => (value < 0.005 ? "under 1%" : value > 0.995 ? "over 99%" : `${Math.round(100 * value)}%`);
const count = (value) => (Math.round(value) || 0).toLocaleString("en");
const oneDigit = (value) => (Number.isNaN(value) ? "n/a" : value.toFixed(1));
const titleOf = (area) => (data.names[area].includes(data.ids[area]) ? data.names[area] : `${data.names[area]} (${data.ids[area]})`);
const inUnits = (rating) => view.type.shown.offset + view.type.shown.unit * rating;
const score = (value) => value.toFixed(view.type.shown.digits) + (view.type.shown.percent ? "%" : "");
const signed = (value) => (value > 0 ? "+" : "") + value.toFixed(view.type.shown.digits + Number(view.type.shown.percent));

function withInterval([mean, ...ends], format) {
  const [low, high] = ends.sort((a, b) => a - b);
  return Number.isNaN(mean) ? "n/a" : `${format(mean)} (${format(low)} to ${format(high)})`;
}

const ratingText = (estimate) => withInterval(estimate.map(inUnits), score);
const reportsText = (area) => (hasFeed(area) ? count(layerOf("reports")[area]) : "no feed");

function changeText(estimate) {
  const verdict = estimate[2] < 0 ? "worse" : estimate[1] > 0 ? "better" : "unclear";
  return `${verdict}: ${withInterval(estimate.map((each) => view.type.shown.unit * each), signed)}`;
}

function quantile(values, share) {
  const sorted = values.filter((value) => !Number.isNaN(value)).sort((a, b) => a - b);
  return sorted[Math.floor(share * (sorted.length - 1))];
}
