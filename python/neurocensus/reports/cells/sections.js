// The charts and tables, which follow the panel, and the controls that choose it.

const pageWidth = () => Math.max(document.querySelector("main").clientWidth, 900);
const fill = (id, ...children) => byId(id)?.replaceChildren(...children);
const rowsOf = ({ labels, colours }) => labels.map((label, k) => ({ label, title: label, colour: colours[k] }));
const columnNamed = (name) => columns.find((column) => column.name === name);

function rankChart() {
  const [width, height, left, bottom] = [360, 330, 52, 290];
  const { ranks } = payload;
  const x = scale(1, Math.max(...ranks.map(({ points }) => points.at(-1)[0])), left, width - 14, true);
  const least = Math.min(...ranks.map(({ points }) => points.at(-1)[1]));
  const y = scale(least, Math.max(...ranks.map(({ points }) => points[0][1])), bottom, 26, true);
  const curves = ranks.map(({ name, points }, k) => {
    const colour = columns[0]?.colours[columns[0].labels.indexOf(name)] ?? HUES[0];
    const steps = ["", ""];
    points.forEach(([rank, counts, called], i) => {
      const before = points[Math.max(i - 1, 0)];
      steps[called] += `M${x(before[0]).toFixed(1)} ${y(before[1]).toFixed(1)}L${x(rank).toFixed(1)} ${y(counts).toFixed(1)}`;
    });
    return [
      steps.map((d, called) => d && svg("path", { d, stroke: called ? colour : FLAGGED, "stroke-width": 2.2, "stroke-linecap": "round", tip: name })),
      ranks.length > 1 && text(left + 8, bottom - 14 * (ranks.length - k), shortened(name, 24), "start", { fill: colour, "font-weight": 600 }),
    ];
  });
  return figure("Barcode ranks", width, height, [
    x.ticks.map((tick) => [line(x(tick), 26, x(tick), bottom), note(x(tick), bottom + 12, tickText(tick))]),
    y.ticks.map((tick) => [line(left, y(tick), width - 14, y(tick)), note(left - 6, y(tick), tickText(tick), "end")]),
    heading((left + width) / 2, 10, "Barcodes"), text((left + width) / 2, bottom + 30, "Rank", "middle"),
    slanted(8, bottom / 2 + 13, "Counts", "middle", -90), curves,
  ]);
}

/** A strip for each measure, with the groups side by side. */
function qualityChart(title, rows, spreadsOf, pitch) {
  const shownMeasures = measures.filter(({ kind }) => kind === "quality");
  const [left, tall] = [56, 272 / shownMeasures.length];
  const width = left + Math.max(pitch * rows.length, 60);
  const x = (k) => left + pitch * (k + 0.5);
  const labels = rows.map(({ label }) => shortened(label, 14));
  const level = widest(labels) < pitch - 2;
  const strips = shownMeasures.map((measure, m) => {
    const spreads = spreadsOf(measure);
    const share = measure.name.endsWith("%");
    const y = spreadScale(share ? [[0, 0, 0, 0, 0], ...spreads] : spreads, 18 + tall * (m + 1), 30 + tall * m, !share);
    return [
      box(left, 26 + tall * m, width - left, tall - 4, "#f4f6f9"),
      y.ticks.map((tick) => [line(left, y(tick), width, y(tick)), note(left - 5, y(tick), tickText(tick), "end")]),
      slanted(8, 24 + tall * (m + 0.5), measure.name, "middle", -90, { "font-size": 11 }),
      rows.map((row, k) => boxPlot(spreads[k], y, x(k), Math.min(0.7 * pitch, 24), row, true)),
    ];
  });
  const names = labels.map((label, k) => (level ? note(x(k), 304, label) : slanted(x(k), 300, label, "end", pitch < 16 ? -90 : -55, { "font-size": 10 })));
  return figure(`Quality ${title}`, width + 4, level ? 316 : 306 + 0.8 * widest(labels), [heading(left, 10, shortened(title, 24), "start"), strips, names]);
}

function showQuality(rows) {
  const { level, first, end } = view.panel;
  const named = measures[0].columns.slice(0, 2).map(([name]) => columnNamed(name));
  const pitch = Math.min(Math.max((pageWidth() - 500 - 100 * named.length) / (rows.length + sum(named.map((c) => c.labels.length))), 10), 64);
  fill("quality-charts", rankChart(),
    qualityChart(level === "types" ? "By type" : `By ${CLASS.toLowerCase()}`, rows, (measure) => measure[level].slice(first, end), pitch),
    ...named.map((column, c) => qualityChart(`By ${column.name}`, rowsOf(column), (measure) => measure.columns[c][1], pitch)));
}

function showDots(rows) {
  const blocks = [treeBlock(rows), namesBlock(rows), continuumBlock(rows), textBlock("Cells", rows.map(({ cells }) => whole(cells)))];
  const room = pageWidth() - 6 - sum(blocks.map((block) => block.width ?? 0));
  const above = Math.max(widest(view.panel.genes.map((gene) => shortened(genes.names[gene], 18))) + 14, 30);
  fill("dots", rowChart("Markers", rows, [...blocks, dotsBlock(rows, view.panel, room)], above, 34));
}

function table(id, headings, rows) {
  const className = (k) => (headings[k].startsWith("#") ? "" : "text");
  const head = element("tr", {}, ...headings.map((each, k) => element("th", { className: className(k) }, each.replace("#", ""))));
  const body = rows.map(({ picked, cells }) => element("tr", { className: picked ? "picked" : "" },
    ...cells.map((cell, k) => element("td", { className: className(k) }, ...[cell].flat()))));
  return element("div", { className: "scroll" }, element("table", { id }, element("thead", {}, head), element("tbody", {}, ...body)));
}

function showTable(rows) {
  const ofTypes = view.panel.level === "types";
  const fields = [
    [ofTypes ? "Type" : CLASS, rowLink],
    ofTypes && payload.inherited && ["Class", (row) => classes[row.class].label],
    ["#Cells", (row) => whole(row.cells)],
    flags && ["#Flagged", (row) => `${Math.round((100 * row.flagged) / row.cells)}%`],
    !ofTypes && ["#Types", (row) => whole(row.end - row.first)],
    ofTypes && payload.inherited && ["#Clusters", (row) => whole(row.clusters.length)],
    rows.some(({ stability }) => stability != null) && ["#Stability", ({ stability }) => (
      element("span", { className: stability < 0.75 ? "shaky" : "" }, stability?.toFixed(2) ?? "")
    )],
    ofTypes && types.length > 1 && ["Neighbours", verdictsOf],
    ["Markers, best first", markerLinks],
  ].filter(Boolean);
  fill("listing", table("marker-table", fields.map(([name]) => name), rows.map((row) => ({
    picked: row === view.picked, cells: fields.map(([, cell]) => cell(row)),
  }))));
}

function showMakeUp(rows) {
  const { level, first, end } = view.panel;
  const numeric = measures.filter(({ kind }) => kind === "obs");
  const all = [...rows, { title: "All cells", colour: MUTED }];
  const named = namesBlock(all);
  const width = Math.min(Math.max((pageWidth() - named.width - 6) / (columns.length + numeric.length), 170), 420);
  const totals = ({ classes: parts, labels }) => {
    const sizes = labels.map(() => 0);
    for (const flat of parts) for (let i = 0; i < flat.length; i += 2) sizes[flat[i]] += flat[i + 1];
    return sizes.flatMap((size, code) => (size ? [code, size] : []));
  };
  const legends = columns.map(({ name, labels, colours }) => element("div", { className: "legend" }, element("b", {}, name),
    ...labels.slice(0, 200).map((label, k) => element("span", {}, swatch(colours[k]), label))));
  fill("make-up-chart", rowChart("Make-up", all, [
    named,
    ...columns.map((column) => stackBlock(column, [...column[level].slice(first, end), totals(column)], width)),
    ...numeric.map((measure) => spreadBlock(measure.name, rows, measure[level].slice(first, end), width)),
  ], numeric.length ? 44 : 24), ...legends);
}

const programmes = measures.filter(({ kind }) => kind === "state" || kind === "factor");

function showStates(rows) {
  const { level, first, end } = view.panel;
  const named = measures[0].columns.filter(([, spreads]) => spreads.length <= 12).slice(0, 2).map(([name]) => name);
  const all = [...rows, ...named.flatMap((name) => rowsOf(columnNamed(name)).map((row) => ({ ...row, title: `${name}: ${row.title}` })))];
  const left = namesBlock(all);
  const width = Math.min(Math.max((pageWidth() - left.width - 6) / programmes.length, 130), 360);
  fill("state-chart", rowChart("States", all, [left, ...programmes.map((measure) => spreadBlock(measure.name, all, [
    ...measure[level].slice(first, end), ...measure.columns.filter(([name]) => named.includes(name)).flatMap(([, spreads]) => spreads),
  ], width))]));
}

function showPairs(rows) {
  const inside = (k) => k >= rows[0].first && k < rows.at(-1).end;
  const own = pairs.filter(({ first, second }) => inside(first) || inside(second));
  const listed = own.filter((pair, k) => k < 300 || pair.confounded).slice(0, 600);
  byId("pairs-summary")?.replaceChildren(`${listed.length < own.length ? `The weakest ${listed.length} of the` : "The"} ${whole(own.length)} pairs of neighbours`);
  fill("pairs", table("verdicts", ["Type", "Neighbour", "#d′", "#Valley", "Verdict"], listed.map((pair) => ({
    cells: [rowLink(types[pair.first]), rowLink(types[pair.second]), pair.d.toFixed(1), pair.valley.toFixed(2),
      element("span", { className: pair.confounded ? "undecided" : pair.verdict }, pair.verdict + (pair.confounded ? ", confounded by batch" : ""))],
  }))));
}

function histogram({ types: sides, clusters: parts, d, valley, verdict, span, heights }) {
  const [width, top, bottom] = [400, 62, 170];
  const both = heights[0].map((height, k) => height + heights[1][k]);
  const y = scale(0, Math.max(...both), bottom, top);
  const outline = (values) => `M10 ${bottom}${values.map((v, k) => `V${y(v)}H${10 + ((width - 20) * (k + 1)) / both.length}`).join("")}V${bottom}`;
  const x = scale(...span, 10, width - 10);
  const colours = ["#4477aa", "#ee8866"];
  return figure("Held-out scores", width, bottom + 22, [
    heading(10, 10, `${verdict[0].toUpperCase()}${verdict.slice(1)}: d′ ${d.toFixed(1)}, valley ${valley.toFixed(2)}`, "start"),
    sides.map((type, k) => [
      box(10, 23 + 16 * k, 10, 10, colours[k]),
      text(25, 28 + 16 * k, shortened(types[type].title, 40) + (parts && types[type].clusters.length > 1 ? ` (cluster ${shortened(parts[k], 12)})` : "")),
      svg("path", { d: outline(heights[k]), fill: colours[k], opacity: 0.7 }),
    ]),
    svg("path", { d: outline(both), fill: "none", stroke: INK, "stroke-width": 0.8 }),
    x.ticks.map((tick) => note(x(tick), bottom + 11, tickText(tick))),
  ]);
}

const geneList = (list) => list.map((gene) => element("span", { className: "marker" }, geneLink(gene)));
fill("state-genes", table("state-table", ["", "Rising with it", "Falling with it"], programmes.map((measure) => ({
  cells: [
    element("button", { className: "link", onclick() { showMeasure(measure); goToMap(); } }, element("b", {}, measure.name)),
    geneList(measure.rising), geneList(measure.falling),
  ],
}))));
fill("histograms", ...payload.histograms.map(histogram));

function panelTitle({ level, first, end }) {
  if (level === "classes") return `All ${classes.length} ${CLASS.toLowerCase()}es`;
  const within = [...new Set(types.slice(first, end).map((type) => classes[type.class].title))];
  return `${end - first} types: ${shortened(within.join(", "), 60)}`;
}

byId("panel").append(...panels.map((panel, k) => new Option(panelTitle(panel), k)));
byId("panel").parentNode.hidden = panels.length === 1;
byId("panel").onchange = ({ target }) => showPanel(panels[target.value]);

const findable = new Map([
  ...types.flatMap((type) => (type.markers ?? []).map(([gene]) => [genes.names[gene], () => pick(type)])),
  ...Object.keys(genes.levels).map((gene) => [genes.names[gene], () => showGene(gene)]),
  ...types.map((type) => [type.title, () => { shown = {}; pick(type); }]),
]);
byId("findable").append(...[...findable.keys()].sort(new Intl.Collator("en", { numeric: true }).compare).map((name) => new Option(name, name)));
byId("find").oninput = ({ target }) => target.setCustomValidity("");
byId("find").onchange = ({ target }) => {
  const typed = target.value.trim();
  const name = findable.has(typed) ? typed
    : types.find(({ label }) => label === typed)?.title ?? [...findable.keys()].find((each) => each.toLowerCase() === typed.toLowerCase());
  target.setCustomValidity(name || !typed ? "" : `This is neither a type nor among the page's ${whole(Object.keys(genes.levels).length)} best markers.`);
  if (!name) return void target.reportValidity();
  findable.get(name)();
  goToMap();
};

view.listeners.unshift(() => {
  byId("panel").value = panels.indexOf(view.panel);
  for (const show of [showQuality, showDots, showTable, showMakeUp, showStates, showPairs]) show(panelRows());
});
showPanel(panels[0]);
