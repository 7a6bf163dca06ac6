// Colours the map, and the tissue beside it, from the controls.

const pixel = (hex) => new Uint32Array(Uint8ClampedArray.of(...channels(hex), 255).buffer)[0];
const countOf = (level) => (level ? 2 ** ((level - 0.5) / genes.levelsPerDoubling) - 1 : 0);

function fromRows(name, rows, codes) {
  const of = (field) => rows.map((row) => row[field]);
  return { name, rows, codes, labels: of("label"), titles: of("title"), colours: of("colour"), sizes: of("cells") };
}

for (const labelling of [clusters, flags, ...columns]) {
  if (labelling) Object.assign(labelling, { codes: await unpackWords(labelling.codes), titles: labelling.titles ?? labelling.labels });
}
for (const measure of measures) measure.codes = await unpack(measure.codes);
const byType = fromRows("Type", types, await unpackWords(payload.typeCodes));
const byClass = fromRows(CLASS, classes, byType.codes.map((code) => types[code].class));
if (flags) flags.colours = flags.labels.map((label) => FLAG_COLOURS[label] ?? INK);
if (clusters) {
  clusters.colours = clusters.labels.map((_, k) => shade(HUES[k % HUES.length], Math.floor(k / HUES.length)));
  for (const type of types) type.clusters.forEach(({ code }, k) => { clusters.colours[code] = shade(type.colour, k); });
}
const ownLabellings = [byType, classes.length > 1 && byClass, clusters].filter(Boolean);
const labellings = [...ownLabellings, ...(flags ? [flags] : []), ...columns];
const names = payload.names && new TextDecoder().decode(await unpack(payload.names)).split("\0");
const isFlagged = (cell) => flags !== null && flags.codes[cell] !== MISSING;

const scatters = [];
for (const [id, places] of [["cells", payload.map], ["tissue", payload.tissue]]) {
  if (!places) continue;
  const onPoint = (...where) => describe(byId(id), ...where);
  scatters.push(new Scatter(byId(id), await unpackWords(places[0]), await unpackWords(places[1]), onPoint));
}
/** `redraw` repeats the present colouring, and `describe` gives its value for a cell. */
let shown = {};
let requests = 0;

function describe(canvas, cell, left, top) {
  const tip = canvas.parentNode.querySelector(".tip");
  tip.hidden = cell < 0;
  if (tip.hidden) return;
  const lines = labellings.filter(({ codes }) => codes[cell] !== MISSING).map(({ name, titles, codes }) => `${name}: ${titles[codes[cell]]}`);
  tip.textContent = [names?.[cell], ...lines, shown.describe?.(cell)].filter(Boolean).join("\n");
  tip.style.left = 0; // So that it is measured unsqueezed.
  tip.style.left = `${left > canvas.clientWidth / 2 ? left - tip.offsetWidth - 12 : left + 12}px`;
  tip.style.top = `${Math.min(top + 12, canvas.clientHeight - tip.offsetHeight)}px`;
}

/** Where to name each group: at its cell nearest to the median of some of them. */
function anchorsOf(labelling) {
  const { xs, ys } = scatters[0];
  const members = labelling.labels.map(() => []);
  labelling.codes.forEach((code, cell) => {
    if (xs[cell] !== MISSING && members[code]?.length < 400) members[code].push(cell);
  });
  return members.map((cells) => {
    const [x, y] = [xs, ys].map((values) => Uint16Array.from(cells, (cell) => values[cell]).sort()[cells.length >> 1]);
    const offset = (cell) => Math.hypot(xs[cell] - x, ys[cell] - y);
    const middle = cells.reduce((best, cell) => (offset(cell) < offset(best) ? cell : best), cells[0]);
    return [xs[middle], ys[middle]];
  });
}

/** The names of these groups, largest first. A few have room for their genes too. */
function labelsFor(labelling, codes) {
  labelling.anchors ??= anchorsOf(labelling);
  const texts = codes.length <= (panels.length > 1 ? 1 : 20) && !payload.tissue ? labelling.titles : labelling.labels;
  return codes.toSorted((a, b) => labelling.sizes[b] - labelling.sizes[a])
    .filter((code) => labelling.anchors[code][0] !== undefined)
    .map((code) => [shortened(texts[code], 26), ...labelling.anchors[code]]);
}

const plainLabels = () => {
  const labelling = view.panel.level === "classes" ? byClass : byType;
  return labelsFor(labelling, range(view.panel.first, view.panel.end));
};

/** Draws the first `size` cells in `colourOf(cell)`. Those for which it is 0 are pale, and go
 * beneath with the grey ones. */
function paint(choice, colourOf, key, { labels = plainLabels(), size = payload.size, ...present }) {
  requests++;
  shown = present;
  const [pale, grey] = [PALE, FLAGGED].map(pixel);
  const colours = new Uint32Array(size).map((_, cell) => colourOf(cell) || pale);
  const order = new Uint32Array(size);
  let [back, front] = [0, size];
  for (let k = 0; k < size; k++) {
    const cell = (k * 1000003) % size; // A prime stride, so that no group hides another by its order.
    order[colours[cell] === pale || colours[cell] === grey ? back++ : --front] = cell;
  }
  scatters.forEach((scatter, k) => {
    scatter.scene = { colours, order, labels: k ? [] : labels };
    scatter.draw();
  });
  const { scrollTop } = byId("key");
  byId("key").replaceChildren(...key);
  byId("key").scrollTop = scrollTop;
  byId("colouring").value = choice;
  byId("cells").dataset.showing = choice;
}

function entry(colour, title, size, onclick, ariaPressed = false) {
  const parts = [swatch(colour), element("span", {}, title), element("small", {}, whole(size))];
  return element("button", { className: "entry", title, onclick, ariaPressed }, ...parts);
}

function showLabelling(labelling, only = -1) {
  const own = ownLabellings.includes(labelling);
  const { panel, picked } = view;
  const scope = (only < 0 && picked) || (panel.level === "types" ? panel : { first: 0, end: types.length });
  const palette = labelling.colours.map((hex, code) => (only < 0 || code === only ? pixel(hex) : 0));
  const grey = pixel(FLAGGED);
  const present = new Set();
  const colourOf = (cell) => {
    const [type, code] = [byType.codes[cell], labelling.codes[cell]];
    if (type < scope.first || type >= scope.end || !palette[code]) return 0;
    present.add(code);
    return own && isFlagged(cell) ? grey : palette[code];
  };
  byType.codes.forEach((_, cell) => colourOf(cell));
  const listed = labelling === byType && panel.level === "types" ? range(panel.first, panel.end) : range(0, labelling.labels.length);
  const key = listed.map((code) => {
    const row = labelling.rows?.[code];
    const pressed = row ? row === picked : code === only;
    const onclick = () => (row ? pick(pressed ? null : row) : showLabelling(labelling, pressed ? -1 : code));
    return entry(labelling.colours[code], labelling.titles[code], labelling.sizes[code], onclick, pressed);
  });
  if (own && flags) key.push(entry(FLAGGED, "Flagged", sum(flags.sizes), () => showLabelling(flags)));
  const labels = own && present.size <= 150 ? labelsFor(labelling, [...present]) : undefined;
  paint(`label ${labellings.indexOf(labelling)}`, colourOf, key, { labels, labelling, redraw: () => showLabelling(labelling) });
}

function rampKey(title, stops, ticks, note = "") {
  const bar = element("div", { className: "ramp" });
  bar.style.background = `linear-gradient(to right, ${stops})`;
  const ends = element("div", { className: "ends" }, ...ticks.map((tick) => element("span", {}, rounded(tick))));
  return [element("b", {}, title), bar, ends, element("small", {}, note)];
}

function showMeasure(measure) {
  const { name, kind, table, codes } = measure;
  const signed = kind === "state" || kind === "factor";
  const reach = Math.max(-table[2], table[252]);
  const [low, high] = signed ? [-reach, reach] : [table[2], table[kind === "flag" ? 254 : 252]];
  const stops = signed ? DIVERGING_RAMP : kind === "obs" ? NUMBER_RAMP : EXPRESSION_RAMP;
  const palette = table.map((value) => pixel(along(stops, (value - low) / (high - low || 1))));
  paint(`measure ${measures.indexOf(measure)}`, (cell) => palette[codes[cell]], rampKey(name, stops, [low, (low + high) / 2, high]), {
    redraw: () => showMeasure(measure),
    describe: (cell) => codes[cell] < 255 && `${name}: about ${rounded(table[codes[cell]])}`,
  });
}

async function showGene(gene) {
  const request = ++requests;
  const levels = await unpack(genes.levels[gene]);
  if (request !== requests) return;
  const seen = levels.filter(Boolean).sort();
  const top = seen[Math.floor(0.99 * seen.length)] ?? 1;
  const palette = range(0, 256).map((level) => level && pixel(along(EXPRESSION_RAMP, level / top)));
  const part = genes.size < payload.size ? ` A sample of ${whole(genes.size)} cells is drawn.` : "";
  const key = rampKey(genes.names[gene], EXPRESSION_RAMP, [0, top / 2, top].map(countOf), `Counts scaled to the mean depth. Grey cells have none.${part}`);
  byId("colouring").querySelector("[value=gene]").textContent = genes.names[gene];
  paint("gene", (cell) => palette[levels[cell]], key, {
    size: genes.size,
    redraw: () => showGene(gene),
    describe: (cell) => `${genes.names[gene]}: ${levels[cell] ? "about " : ""}${rounded(countOf(levels[cell]))}`,
  });
}

function showCard() {
  const row = view.picked;
  byId("card").hidden = !row;
  if (!row) return;
  const paragraph = (...parts) => element("p", {}, ...parts);
  const stability = (value) => (value == null ? "" : `, stability ${value.toFixed(2)}`);
  const parts = [
    element("b", {}, swatch(row.colour), row.title),
    paragraph(`${whole(row.cells)} cells${row.flagged ? ` (${whole(row.flagged)} flagged)` : ""}${stability(row.stability)}`),
    paragraph(...markerLinks(row)),
  ];
  if (row.level === "types") {
    if (classes.length > 1) parts.push(paragraph(`${CLASS}: `, rowLink(classes[row.class])));
    parts.push(paragraph(...verdictsOf(row)));
    if (row.clusters.length > 1) {
      parts.push(paragraph("Clusters:"), ...row.clusters.map(({ code, title, cells, ...cluster }) => (
        entry(clusters.colours[code], title + stability(cluster.stability), cells, () => showLabelling(clusters, code))
      )));
    }
  }
  byId("card").replaceChildren(...parts);
}

byId("colouring").append(
  element("optgroup", { label: "Labels" }, ...labellings.map(({ name }, k) => new Option(name, `label ${k}`))),
  element("optgroup", { label: "Numbers" }, ...measures.map(({ name }, k) => new Option(name, `measure ${k}`))),
  element("option", { value: "gene", hidden: true }),
);
byId("colouring").onchange = ({ target }) => {
  const [kind, k] = target.value.split(" ");
  if (kind === "label") showLabelling(labellings[k]);
  else showMeasure(measures[k]);
};
byId("closer").onclick = () => scatters.forEach((scatter) => scatter.zoomBy(1.6));
byId("farther").onclick = () => scatters.forEach((scatter) => scatter.zoomBy(1 / 1.6));
byId("reset").onclick = () => {
  shown = {};
  showPanel(panels[0]);
  scatters.forEach((scatter) => scatter.reset());
};

let framed = panels[0];

/** Another panel brings its own types into view, under their own labels. */
function followView() {
  const { panel } = view;
  const natural = panel.level === "classes" ? byClass : byType;
  if (panel !== framed) {
    if ([byType, byClass].includes(shown.labelling)) shown = {};
    const places = plainLabels().map(([, ...place]) => place);
    if (natural === byType && places.length) scatters[0].enclose(places);
    else scatters[0].reset();
  }
  framed = panel;
  if (shown.redraw) shown.redraw();
  else showLabelling(natural);
}

view.listeners.push(showCard, followView);
