// The payload, unpacked, and what the reader has picked. Names only ever become text nodes.

const MISSING = 65535;
const [INK, MUTED, LINE, PALE, FLAGGED] = ["#1d2733", "#586574", "#d9dee5", "#dfe3e8", "#a9b0b8"];
const EXPRESSION_RAMP = ["#fdd9c5", "#fc9272", "#ef3b2c", "#a50f15", "#4d000a"];
const DIVERGING_RAMP = ["#2b3f9e", "#7b9ff9", "#d8d8d8", "#f4987a", "#b40426"];
const NUMBER_RAMP = ["#440154", "#3b528b", "#21918c", "#5ec962", "#fde725"];
const FLAG_COLOURS = { empty: FLAGGED, doublet: "#d55e00", damaged: "#6a4c9c" };
const HUES = ["#4477aa", "#ee8866", "#228833", "#ccbb44", "#66ccee", "#aa3377", "#44bb99", "#332288", "#ffaabb", "#884411"];

const byId = (id) => document.getElementById(id);
const payload = JSON.parse(byId("payload").textContent);
const { types, classes, panels, columns, measures, genes, pairs, clusters, flags } = payload;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function unpackWords(text) {
  const bytes = await unpack(text);
  return new Uint16Array(payload.size).map((_, i) => bytes[i] + 256 * bytes[payload.size + i]);
}

const range = (first, end) => Array.from({ length: end - first }, (_, i) => first + i);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const whole = (value) => Math.round(value).toLocaleString("en");
const rounded = (value) => (Math.abs(value) >= 100 ? whole(value) : String(Number(value.toPrecision(2))));
// The names of samples often differ only at the end.
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 6)}…${text.slice(-5)}` : text);
const channels = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));

/** The colour a `share` of the way along a ramp. */
function along(stops, share) {
  const place = Math.min(Math.max(share, 0), 0.9999) * (stops.length - 1);
  const [from, to] = stops.slice(Math.floor(place)).map(channels);
  const mixed = from.map((value, c) => Math.round(value + (place % 1) * (to[c] - value)));
  return `#${mixed.map((value) => value.toString(16).padStart(2, "0")).join("")}`;
}

/** Shades of a colour, for its parts or its later uses. The first is the colour itself. */
const shade = (hex, k) => along(["#000000", hex, "#ffffff"], [0.5, 0.72, 0.32, 0.61, 0.41, 0.8][k % 6]);

// A type or class covers the types from `first` up to `end`.
types.forEach((type, k) => Object.assign(type, { level: "types", index: k, first: k, end: k + 1, pairs: [] }));
classes.forEach((row, k) => Object.assign(row, {
  level: "classes", index: k, first: types.findIndex((type) => type.class === k), end: types.findLastIndex((type) => type.class === k) + 1,
}));
for (const pair of pairs) {
  types[pair.first].pairs.push({ ...pair, other: types[pair.second] });
  types[pair.second].pairs.push({ ...pair, other: types[pair.first] });
}
for (const column of columns) column.colours = column.labels.map((_, k) => shade(HUES[k % HUES.length], Math.floor(k / HUES.length)));
const CLASS = payload.inherited ? "Class" : "Branch";

/** The panel that is charted, the type or class that is singled out, and who to tell of a change. */
const view = { panel: panels[0], picked: null, listeners: [] };
const panelRows = () => payload[view.panel.level].slice(view.panel.first, view.panel.end);

function showPanel(panel, picked = null) {
  Object.assign(view, { panel, picked });
  for (const listener of view.listeners) listener();
}

/** Singles out a type or class, and charts its types. */
function pick(row) {
  const holding = row && panels.find(({ level, end }) => level === "types" && row.first < end);
  showPanel(holding ?? view.panel, row);
}

function swatch(colour) {
  const node = element("i", { className: "swatch" });
  node.style.background = colour;
  return node;
}

const goToMap = () => byId("controls").scrollIntoView();
const rowLink = (row) => element("button", { className: "link", onclick() { pick(row); goToMap(); } }, swatch(row.colour), row.title);

function geneLink(gene) {
  if (!(gene in genes.levels)) return element("span", { className: "gene" }, genes.names[gene]);
  return element("button", { className: "link gene", onclick() { showGene(gene); goToMap(); } }, genes.names[gene]);
}

const markerLinks = (row) => (row.markers ?? []).map(([gene, inside, outside]) => element(
  "span", { className: "marker" }, geneLink(gene), element("small", {}, types.length > 1 ? ` ${inside}/${outside}` : ` ${inside}`),
));

/** A sentence for each verdict other than discrete. */
function verdictsOf(type) {
  const kinds = [
    ["continuous", "Continuous with", ({ verdict }) => verdict === "continuous"],
    ["undecided", "Undecided against", ({ verdict }) => verdict === "undecided"],
    ["undecided", "Confounded by batch with", ({ confounded }) => confounded],
  ];
  const found = kinds.flatMap(([className, words, test]) => {
    const others = type.pairs.filter(test).map(({ other }) => other).sort((a, b) => a.index - b.index);
    return others.length ? [element("span", { className }, `${words} ${others.map(({ label }) => label).join(", ")}. `)] : [];
  });
  return found.length ? found : [type.pairs.length ? "Discrete" : "Not compared"];
}
