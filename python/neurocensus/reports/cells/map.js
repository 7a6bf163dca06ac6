// Unpacks the payload, and colours the map from the controls. Names only ever become text nodes.

const PALE = "#dfe3e8";
const GENE_RAMP = ["#fde725", "#5ec962", "#21918c", "#3b528b", "#440154"];
const FACTOR_RAMP = ["#2b3f9e", "#7b9ff9", "#cfcfcf", "#f4987a", "#b40426"];

const byId = (id) => document.getElementById(id);
const payload = JSON.parse(byId("payload").textContent);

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

const channels = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
const pixel = (rgb) => new Uint32Array(Uint8ClampedArray.of(...rgb, 255).buffer)[0];

/** A function from a share between 0 and 1 to a pixel value. */
function shading(stops) {
  const table = new Uint32Array(256).map((_, level) => {
    const place = (level / 256) * (stops.length - 1);
    const [from, to] = stops.slice(Math.floor(place)).map(channels);
    return pixel(from.map((value, c) => value + (place % 1) * (to[c] - value)));
  });
  return (share) => table[Math.round(255 * Math.min(Math.max(share, 0), 1))];
}

const rounded = (value) => String(Number(value.toPrecision(2)));
const countOf = (level) => (level ? 2 ** ((level - 0.5) / payload.levelsPerDoubling) - 1 : 0);

const { labellings, factor, genes } = payload;
for (const labelling of labellings) labelling.codes = await unpackWords(labelling.codes);
const factorWords = await unpackWords(factor.values);
const factorOf = (cell) => (factorWords[cell] - 32768) * factor.step;
const names = payload.names && new TextDecoder().decode(await unpack(payload.names)).split("\n");
const scatter = new Scatter(byId("cells"), await unpackWords(payload.x), await unpackWords(payload.y), describe);
let shownGene = null;
let requests = 0;

function describe(cell, left, top) {
  const tip = byId("tip");
  tip.hidden = cell < 0;
  if (tip.hidden) return;
  const lines = labellings.map(({ name, titles, codes }) => `${name}: ${titles[codes[cell]] ?? "none"}`);
  if (names) lines.unshift(names[cell]);
  lines.push(`Factor: ${rounded(factorOf(cell))}`);
  if (shownGene) {
    const level = shownGene.levels[cell];
    lines.push(`${shownGene.name}: ${level ? "about " : ""}${rounded(countOf(level))}`);
  }
  tip.textContent = lines.join("\n");
  tip.style.left = 0; // So that it is measured unsqueezed.
  const { clientWidth, clientHeight } = scatter.canvas;
  tip.style.left = `${left > clientWidth / 2 ? left - tip.offsetWidth - 12 : left + 12}px`;
  tip.style.top = `${Math.min(top + 12, clientHeight - tip.offsetHeight)}px`;
}

/** Draws the cells in `colourOf(cell)`, over those for which it is 0, which are pale. */
function paint(choice, colourOf, labelling, key, gene = null) {
  requests++;
  shownGene = gene;
  const pale = pixel(channels(PALE));
  const colours = new Uint32Array(payload.size).map((_, cell) => colourOf(cell) || pale);
  const order = new Uint32Array(payload.size);
  let [back, front] = [0, payload.size];
  colours.forEach((colour, cell) => { order[colour === pale ? back++ : --front] = cell; });
  const labels = labelling.anchors.map(([code, x, y]) => [labelling.labels[code], x * WORLD, y * WORLD]);
  scatter.scene = { colours, order, labels };
  scatter.draw();
  const { scrollTop } = byId("key");
  byId("key").replaceChildren(...key);
  byId("key").scrollTop = scrollTop;
  byId("colouring").value = choice;
  byId("gene").value = gene?.name ?? "";
  scatter.canvas.dataset.showing = choice;
}

function showLabelling(labelling, only = -1) {
  const palette = labelling.colours.map((hex, code) => (only < 0 || code === only ? pixel(channels(hex)) : 0));
  const key = labelling.titles.map((title, code) => {
    const onclick = () => showLabelling(labelling, code === only ? -1 : code);
    const swatch = element("i");
    swatch.style.background = labelling.colours[code];
    const size = element("small", {}, labelling.sizes[code].toLocaleString("en"));
    return element("button", { title, onclick, ariaPressed: code === only }, swatch, element("span", {}, title), size);
  });
  const named = labelling.name === "Batch" ? labellings[0] : labelling;
  paint(labelling.name, (cell) => palette[labelling.codes[cell]], named, key);
}

function rampKey(title, stops, ticks, note) {
  const bar = element("div", { className: "ramp" });
  bar.style.background = `linear-gradient(to right, ${stops})`;
  const ends = element("div", { className: "ends" }, ...ticks.map((tick) => element("span", {}, rounded(tick))));
  return [element("b", {}, title), bar, ends, element("small", {}, note)];
}

function showFactor() {
  const shade = shading(FACTOR_RAMP);
  const key = rampKey("Latent factor", FACTOR_RAMP, [-factor.reach, 0, factor.reach], "");
  paint("Factor", (cell) => shade(0.5 + factorOf(cell) / factor.reach / 2), labellings[0], key);
}

async function showGene(gene) {
  const request = ++requests;
  const levels = await unpack(gene.levels);
  if (request !== requests) return;
  const seen = levels.filter(Boolean).sort();
  const top = seen[Math.floor(0.99 * seen.length)] ?? 1;
  const shade = shading(GENE_RAMP);
  const note = "Counts scaled to the mean depth. Grey cells have none.";
  const key = rampKey(gene.name, GENE_RAMP, [0, top / 2, top].map(countOf), note);
  const colourOf = (cell) => levels[cell] && shade(levels[cell] / top);
  paint(String(gene.position), colourOf, labellings[0], key, { name: gene.name, levels });
}

function show(choice) {
  const labelling = labellings.find(({ name }) => name === choice);
  if (labelling) showLabelling(labelling);
  else if (choice === "Factor") showFactor();
  else showGene(genes.find(({ position }) => String(position) === choice));
}

const listed = new Set(payload.listed);
genes.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
byId("colouring").append(
  ...labellings.map(({ name }) => new Option(name)),
  new Option("Latent factor", "Factor"),
  element("optgroup", { label: "Genes" }, ...genes.map(({ name, position }) => (
    element("option", { value: position, hidden: !listed.has(position) }, name)
  ))),
);
byId("genes").append(...genes.map(({ name }) => new Option(name, name)));
byId("colouring").onchange = ({ target }) => show(target.value);
byId("gene").oninput = ({ target }) => target.setCustomValidity("");
byId("gene").onchange = ({ target }) => {
  const typed = target.value.trim();
  const gene = genes.find(({ name }) => name === typed)
    ?? genes.find(({ name }) => name.toLowerCase() === typed.toLowerCase());
  target.setCustomValidity(gene || !typed ? "" : `This is not among the page's ${genes.length} best markers.`);
  if (gene) showGene(gene);
  else target.reportValidity();
};
byId("closer").onclick = () => scatter.zoomBy(1.6);
byId("farther").onclick = () => scatter.zoomBy(1 / 1.6);
byId("reset").onclick = () => scatter.reset();
document.addEventListener("click", ({ target }) => {
  const { gene, cluster } = target.closest("button")?.dataset ?? {};
  if (gene !== undefined) show(gene);
  else if (cluster !== undefined) showLabelling(labellings[0], labellings[0].labels.indexOf(cluster));
  else return;
  byId("map").scrollIntoView();
});
show("Cluster");
