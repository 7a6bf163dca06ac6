// Drawing in SVG. Most charts have a row for each type, and are put together from blocks: each is
// { width, draw(x, y, height) }, where y(k) is the middle of row k and the first row starts at 0.

const ROW = 20;

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") Object.assign(node, { onclick: value }).dataset.pick = "";
    else if (name === "tip") node.append(svg("title", {}, value));
    else if (value !== undefined) node.setAttribute(name, typeof value === "number" ? +value.toFixed(2) : value);
  }
  node.append(...children);
  return node;
}

const text = (x, y, content, anchor = "start", more = {}) => svg("text", { x, y, dy: "0.35em", "text-anchor": anchor, ...more }, content);
const slanted = (x, y, content, anchor, angle, more) => text(x, y, content, anchor, { transform: `rotate(${angle} ${x} ${y})`, ...more });
const line = (x1, y1, x2, y2, stroke = LINE, more = {}) => svg("line", { x1, y1, x2, y2, stroke, ...more });
const box = (x, y, width, height, fill, more = {}) => svg("rect", { x, y, width, height, fill, ...more });
const heading = (x, y, content, anchor = "middle") => text(x, y, content, anchor, { "font-weight": 600 });
const note = (x, y, content, anchor = "middle") => text(x, y, content, anchor, { fill: MUTED, "font-size": 11 });

const ruler = document.createElement("canvas").getContext("2d");
const FONT = "Helvetica, Arial, sans-serif";
ruler.font = `12px ${FONT}`;
const widest = (texts) => Math.max(0, ...texts.map((each) => ruler.measureText(each).width));

/** A picture with a button that saves it. Its drawing starts `above` the origin. */
function figure(name, width, height, parts, above = 0) {
  const picture = svg("svg", {
    width, height: height + above, viewBox: `0 ${-above} ${width} ${height + above}`, role: "img", "aria-label": name,
    "font-family": FONT, "font-size": 12, fill: INK,
  }, ...parts.flat(Infinity).filter(Boolean));
  const onclick = () => {
    const href = `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(picture))}`;
    element("a", { href, download: `${name}.svg` }).click();
  };
  return element("div", { className: "chart" }, picture, element("button", { className: "save", onclick }, "Save SVG"));
}

/** A function from values to places between `start` and `end`, with round `ticks`. */
function scale(low, high, start, end, logarithmic = false) {
  if (!(high > low)) [low, high] = logarithmic ? [low / 2, 2 * low] : [low - 0.5, low + 0.5];
  const bend = logarithmic ? Math.log10 : (value) => value;
  const place = (value) => start + ((end - start) * (bend(value) - bend(low))) / (bend(high) - bend(low));
  const most = Math.max(Math.abs(end - start) / (end > start ? 42 : 26), 3);
  const inside = (ticks) => ticks.filter((tick) => tick >= low && tick <= high);
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = [1, 2, 5, 10].map((k) => k * power).find((each) => (high - low) / each <= most);
  let ticks = inside(range(Math.floor(low / step), Math.ceil(high / step) + 1).map((k) => k * step));
  if (logarithmic && high > 5 * low) {
    const options = [[1, 2, 5], [1, 3], [1]].map((ks) => inside(range(-1, 10).flatMap((e) => ks.map((k) => k * 10 ** e))));
    const round = options.find(({ length }) => length <= most + 1) ?? options[2];
    if (round.length > 1) ticks = round;
  }
  return Object.assign(place, { ticks });
}

function tickText(value) {
  const [unit, suffix] = Math.abs(value) >= 1e6 ? [1e6, "M"] : Math.abs(value) >= 1000 ? [1000, "k"] : [1, ""];
  return Number((value / unit).toPrecision(4)) + suffix;
}

function spreadScale(spreads, start, end, logarithmic) {
  const known = spreads.filter(Boolean);
  if (!known.length) return scale(1, 1, start, end);
  return scale(Math.min(...known.map((q) => q[0])), Math.max(...known.map((q) => q[4])), start, end, logarithmic);
}

/** Five quantiles along x, or along y if `upright`. */
function boxPlot(spread, place, middle, thickness, { colour, title }, upright = false) {
  if (!spread) return null;
  const [a, b, median, d, e] = spread.map(place);
  const [low, high] = [middle - thickness / 2, middle + thickness / 2];
  const bar = (from, to, near, far, fill) => {
    const [start, length] = [Math.min(from, to), Math.abs(to - from)];
    return upright ? box(near, start, far - near, length, fill) : box(start, near, length, far - near, fill);
  };
  return svg("g", { tip: `${title}: median ${rounded(spread[2])}, quartiles ${rounded(spread[1])} and ${rounded(spread[3])}` },
    bar(a, e, middle - 0.5, middle + 0.5, colour), bar(b, d, low, high, colour), bar(median - 0.75, median + 0.75, low, high, INK));
}

function rowChart(name, rows, blocks, above = 44, below = 6) {
  const y = (k) => ROW * (k + 0.5);
  let width = 0;
  const parts = blocks.filter(Boolean).map((block) => block.draw((width += block.width) - block.width, y, ROW * rows.length));
  const bands = rows.map((row, k) => {
    const fill = row === view.picked ? "#fff4cc" : (row.class ?? k) % 2 ? "#f4f6f9" : null;
    return fill && box(0, ROW * k, width, ROW, fill);
  });
  return figure(name, width + 4, ROW * rows.length + below, [bands, parts], above);
}

function namesBlock(rows) {
  const titles = rows.map(({ title }) => shortened(title, 34));
  return {
    width: Math.max(widest(titles) + 28, 70),
    draw: (x, y) => rows.map((row, k) => [
      svg("circle", { cx: x + 8, cy: y(k), r: 5.5, fill: row.colour }),
      text(x + 18, y(k), titles[k], "start", { tip: row.title, onclick: row.level && (() => pick(row === view.picked ? null : row)) }),
    ]),
  };
}

const textBlock = (title, texts) => {
  const width = widest([title, ...texts]) + 16;
  return { width, draw: (x, y) => [heading(x + width - 10, -12, title, "end"), texts.map((each, k) => note(x + width - 10, y(k), each, "end"))] };
};

/** The tree, with each row's types as one leaf. Heights are square roots. */
function treeBlock(rows, width = 90) {
  const draw = (x, y) => {
    const nodes = types.map(() => null);
    rows.forEach((row, k) => nodes.fill({ y: y(k), height: 0, colour: row.colour, class: row.class ?? k }, row.first, row.end));
    const forks = [];
    for (const [left, right, height] of payload.joins) {
      const [a, b] = [nodes[left], nodes[right]];
      const fork = a && b && a !== b && {
        a, b, y: (a.y + b.y) / 2, class: a.class === b.class ? a.class : -1, height: Math.max(Math.sqrt(Math.max(height, 0)), a.height, b.height),
      };
      if (fork) forks.push(fork);
      nodes.push(fork || a || b);
    }
    const top = forks.at(-1)?.height || 1;
    const place = (node) => (x + width - ((width - 4) * node.height) / top).toFixed(1);
    return forks.map((fork) => svg("path", {
      d: `M${place(fork.a)} ${fork.a.y}H${place(fork)}V${fork.b.y}H${place(fork.b)}`,
      fill: "none", stroke: classes[fork.class]?.colour ?? MUTED, "stroke-width": fork.class < 0 ? 1 : 2,
    }));
  };
  return rows.length > 1 && { width, draw };
}

/** An arc between each two rows that run into one another. */
function continuumBlock(rows, width = 30) {
  const [first, end] = [rows[0].first, rows.at(-1).end];
  const joined = pairs.filter((pair) => pair.verdict === "continuous" && pair.first >= first && pair.second < end);
  const draw = (x, y) => joined.map((pair) => {
    const [a, b] = [y(pair.first - first), y(pair.second - first)];
    const far = x + Math.min(8 + 1.8 * Math.sqrt(b - a), 1.25 * width);
    return svg("path", {
      d: `M${x} ${a}C${far} ${a} ${far} ${b} ${x} ${b}`, fill: "none", stroke: "#d55e00", "stroke-width": 1.3,
      tip: `${types[pair.first].title} is continuous with ${types[pair.second].title}`,
    });
  });
  return rows[0].level === "types" && joined.length > 0 && { width, draw };
}

function dotsBlock(rows, panel, room) {
  const pitch = Math.min(Math.max(room / panel.genes.length, 12), 22);
  const radius = (percent) => 0.47 * Math.min(pitch + 1, ROW) * Math.sqrt(percent / 100);
  const draw = (x, y, height) => [
    panel.genes.map((gene, g) => {
      const cx = x + pitch * (g + 0.5);
      const onclick = gene in genes.levels ? () => { showGene(gene); goToMap(); } : undefined;
      return [
        panel.owners[g] !== panel.owners[g - 1] && line(cx - pitch / 2, 0, cx - pitch / 2, height, "#e8ebf0"),
        box(cx - pitch / 2, -6, pitch, 4, rows[panel.owners[g] - panel.first].colour),
        slanted(cx, -10, shortened(genes.names[gene], 18), "start", -90, { "font-size": 11, "font-style": "italic", onclick }),
        rows.map((row, k) => panel.fractions[k][g] > 0 && svg("circle", {
          cx, cy: y(k), r: radius(panel.fractions[k][g]), fill: along(EXPRESSION_RAMP, panel.means[k][g] / 100),
          tip: `${genes.names[gene]} in ${row.title}: ${panel.fractions[k][g]}% of cells, mean ${rounded((panel.means[k][g] * panel.highest[g]) / 100)}`,
        })),
      ];
    }),
    note(x, height + 20, "Cells", "start"),
    [10, 50, 100].map((percent, k) => [
      svg("circle", { cx: x + 42 + 50 * k, cy: height + 20, r: radius(percent), fill: MUTED }), note(x + 47 + 53 * k, height + 20, `${percent}%`, "start"),
    ]),
    note(x + 290, height + 20, "Mean: none", "end"),
    range(0, 20).map((k) => box(x + 296 + 4 * k, height + 15, 4.4, 10, along(EXPRESSION_RAMP, k / 19))),
    note(x + 382, height + 20, "highest", "start"),
  ];
  return { width: Math.max(pitch * panel.genes.length, 430), draw };
}

function spreadBlock(title, rows, spreads, width, domain = spreads) {
  const draw = (x, y, height) => {
    const place = spreadScale(domain, x + 16, x + width - 16);
    return [
      heading(x + width / 2, -30, shortened(title, Math.round(width / 7))),
      place.ticks.map((tick) => [line(place(tick), 0, place(tick), height), note(place(tick), -10, tickText(tick))]),
      rows.map((row, k) => boxPlot(spreads[k], place, y(k), 11, row)),
    ];
  };
  return { width, draw };
}

/** `parts` has, for each row, codes of the column that are each followed by a number of cells. */
function stackBlock(column, parts, width) {
  const draw = (x, y) => [
    heading(x + width / 2, -12, shortened(column.name, 30)),
    parts.map((flat, k) => {
      const own = range(0, flat.length / 2).map((i) => flat.slice(2 * i, 2 * i + 2));
      const total = sum(own.map(([, size]) => size));
      let left = x + 8;
      return own.map(([code, size]) => {
        const length = ((width - 16) * size) / total;
        const tip = `${column.labels[code]}: ${whole(size)} cells, ${rounded((100 * size) / total)}%`;
        return box((left += length) - length, y(k) - 8, length, 16, column.colours[code], { tip });
      });
    }),
  ];
  return { width, draw };
}
