// Moving around the map: zoom, pan, labels, markers, and choosing an area by pointer or by key.
const map = byId("map");
const whole = map.getAttribute("viewBox").split(" ").map(Number);
const camera = { x: whole[0] + whole[2] / 2, y: whole[1] + whole[3] / 2, zoom: 1 };
const MOST_ZOOM = 40;
const pixel = () => 1 / map.getScreenCTM().a;
const pointOf = (event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(map.getScreenCTM().inverse());

function aim(x, y, zoom) {
  camera.zoom = Math.max(1, Math.min(MOST_ZOOM, zoom));
  const [width, height] = [whole[2] / camera.zoom, whole[3] / camera.zoom];
  camera.x = Math.max(whole[0] + width / 2, Math.min(whole[0] + whole[2] - width / 2, x));
  camera.y = Math.max(whole[1] + height / 2, Math.min(whole[1] + whole[3] - height / 2, y));
  map.setAttribute("viewBox", [camera.x - width / 2, camera.y - height / 2, width, height].join(" "));
  map.classList.toggle("zoomed", camera.zoom > 1);
  annotate();
}

function zoomAt({ x, y }, factor) {
  const kept = camera.zoom / Math.max(1, Math.min(MOST_ZOOM, camera.zoom * factor));
  aim(x + (camera.x - x) * kept, y + (camera.y - y) * kept, camera.zoom * factor);
}

// Bring an area into view, at a zoom at which it can be seen.
function reveal(area) {
  const box = paths[area].getBBox();
  aim(...data.centres[area], Math.max(camera.zoom, (camera.zoom * 14 * pixel()) / Math.max(box.width, box.height)));
}

// The listed areas' numbers, and then as many districts' names as have room, largest first.
function annotate() {
  const unit = pixel();
  const taken = [];
  const markers = view.type.list.map(([area], place) => {
    const [x, y] = data.centres[area];
    taken.push([x, y, 8 * unit]);
    return makeSvg("g", { transform: `translate(${x} ${y}) scale(${unit})` }, makeSvg("circle", { r: 8 }), makeSvg("text", {}, String(place + 1)));
  });
  const labels = data.labels.flatMap(([name, x, y, width]) => {
    const half = 3.2 * name.length * unit;
    // A name that is wider than its district only gives one's bearings, so few of those are shown.
    const room = (half > 0.7 * width ? 40 : 14) * unit;
    const near = ([atX, atY, reach], at) => {
      const gap = at < markers.length ? 14 * unit : room;
      return Math.abs(atX - x) < reach + half + gap / 3 && Math.abs(atY - y) < gap;
    };
    if (taken.some(near)) return [];
    taken.push([x, y, half]);
    return makeSvg("text", { transform: `translate(${x} ${y}) scale(${unit})` }, name);
  });
  byId("markers").replaceChildren(...markers.reverse());
  byId("labels").replaceChildren(...labels);
  byId("hatch").setAttribute("patternTransform", `rotate(45) scale(${unit})`);
}

function nextArea([right, down]) {
  const from = view.area ?? view.type.list[0]?.[0] ?? 0;
  const [fromX, fromY] = data.centres[from];
  const costs = data.centres.map(([x, y]) => {
    const along = (x - fromX) * right + (y - fromY) * down;
    return along > 0 ? along + 2 * Math.abs((x - fromX) * down - (y - fromY) * right) : Infinity;
  });
  return costs.reduce((best, cost, area) => (cost < costs[best] ? area : best), from);
}

function listenToMap() {
  let drag = null;
  map.addEventListener("pointerdown", (event) => {
    drag = { from: pointOf(event), x: event.clientX, y: event.clientY, moved: false };
  });
  map.addEventListener("pointermove", (event) => {
    const area = paths.indexOf(event.target);
    byId("hovered").textContent = area < 0 ? "" : titleOf(area);
    if (!drag || !event.buttons) return;
    drag.moved ||= Math.hypot(event.clientX - drag.x, event.clientY - drag.y) > 5;
    const now = pointOf(event);
    if (drag.moved) aim(camera.x + drag.from.x - now.x, camera.y + drag.from.y - now.y, camera.zoom);
  });
  map.addEventListener("pointerleave", () => byId("hovered").replaceChildren());
  map.addEventListener("click", (event) => {
    if (paths.includes(event.target) && !drag?.moved) go({ area: paths.indexOf(event.target) });
  });
  map.addEventListener("wheel", (event) => {
    if (camera.zoom === 1 && event.deltaY > 0) return; // the page scrolls on
    event.preventDefault();
    zoomAt(pointOf(event), event.deltaY < 0 ? 1.25 : 0.8);
  }, { passive: false });
  map.addEventListener("keydown", (event) => {
    const direction = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    const factor = { "+": 2, "=": 2, "-": 0.5 }[event.key];
    if (event.altKey || event.ctrlKey || event.metaKey || !(direction || factor)) return;
    event.preventDefault();
    if (factor) zoomAt(camera, factor);
    else choose(nextArea(direction));
  });
  byId("zoom-in").addEventListener("click", () => zoomAt(camera, 2));
  byId("zoom-out").addEventListener("click", () => zoomAt(camera, 0.5));
  byId("zoom-all").addEventListener("click", () => zoomAt(camera, 0));
  new ResizeObserver(annotate).observe(map.parentElement);
}

function choose(area) {
  go({ area });
  reveal(area);
}
