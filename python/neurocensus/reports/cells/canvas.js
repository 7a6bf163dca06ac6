// A zoomable scatter plot. Points are written straight into an image, which stays quick with
// hundreds of thousands of them and needs no graphics card.

const WORLD = MISSING - 1;
const MOST_LABELS = 80;

class Scatter {
  /** `xs` and `ys` run from 0 to WORLD, or are MISSING. `onPoint(index or -1, left, top)` follows the pointer. */
  constructor(canvas, xs, ys, onPoint) {
    Object.assign(this, { canvas, xs, ys, onPoint, centre: [WORLD / 2, WORLD / 2], zoom: 1 });
    /** Pixel values by point, the points to draw in order, and [text, x, y] labels by priority. */
    this.scene = { colours: [], order: [], labels: [] };
    /** Half the width and height that the points cover. */
    this.extent = [xs, ys].map((values) => values.reduce((most, v) => (v === MISSING ? most : Math.max(most, v - WORLD / 2)), 1000));
    new ResizeObserver(() => this.draw()).observe(canvas);
    canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey && document.activeElement !== canvas) return; // The page scrolls.
      event.preventDefault();
      const pixels = event.deltaMode ? 30 * event.deltaY : event.deltaY;
      this.zoomBy(Math.exp(-pixels / 400), event.offsetX, event.offsetY);
    }, { passive: false });
    canvas.addEventListener("dblclick", (event) => this.zoomBy(2, event.offsetX, event.offsetY));
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.held = this.toWorld(event.offsetX, event.offsetY);
      this.point(event);
    });
    canvas.addEventListener("lostpointercapture", () => { this.held = null; });
    canvas.addEventListener("mouseleave", () => onPoint(-1));
    canvas.addEventListener("pointermove", (event) => {
      if (this.held) this.pin(this.held, event.offsetX, event.offsetY);
      else this.point(event);
    });
  }

  /** CSS pixels per unit of the world. */
  get scale() {
    return 0.46 * this.zoom * Math.min(this.canvas.clientWidth / this.extent[0], this.canvas.clientHeight / this.extent[1]);
  }

  toWorld(left, top) {
    return [
      this.centre[0] + (left - this.canvas.clientWidth / 2) / this.scale,
      this.centre[1] - (top - this.canvas.clientHeight / 2) / this.scale,
    ];
  }

  /** Moves the view so that a place in the world is at a place on the canvas. */
  pin(place, left, top) {
    const now = this.toWorld(left, top);
    this.centre = this.centre.map((value, axis) => value + place[axis] - now[axis]);
    this.onPoint(-1);
    this.frame ??= requestAnimationFrame(() => this.draw());
  }

  zoomBy(factor, left = this.canvas.clientWidth / 2, top = this.canvas.clientHeight / 2) {
    const place = this.toWorld(left, top);
    this.zoom = Math.min(Math.max(this.zoom * factor, 0.5), 100);
    this.pin(place, left, top);
  }

  reset() {
    Object.assign(this, { centre: [WORLD / 2, WORLD / 2], zoom: 1 });
    this.draw();
  }

  /** Fills the view with these [x, y] places, and leaves room for their labels. */
  enclose(places) {
    const ends = [0, 1].map((axis) => [Math.min, Math.max].map((end) => end(...places.map((place) => place[axis]))));
    const widest = Math.max(...ends.map(([low, high], axis) => (high - low) / 2 / this.extent[axis]));
    Object.assign(this, { centre: ends.map(([low, high]) => (low + high) / 2), zoom: Math.min(Math.max(0.7 / widest, 1), 6) });
  }

  point({ offsetX, offsetY }) {
    const { xs, ys } = this;
    const [x, y] = this.toWorld(offsetX, offsetY);
    let nearest = -1;
    let least = (10 / this.scale) ** 2;
    for (const i of this.scene.order) {
      const distance = (xs[i] - x) ** 2 + (ys[i] - y) ** 2;
      if (distance < least) [nearest, least] = [i, distance];
    }
    this.onPoint(nearest, offsetX, offsetY);
  }

  draw() {
    this.frame = null;
    const { canvas, xs, ys } = this;
    const ratio = Math.max(devicePixelRatio, 2); // Spare pixels smooth the edges.
    const width = (canvas.width = Math.round(canvas.clientWidth * ratio));
    const height = (canvas.height = Math.round(canvas.clientHeight * ratio));
    if (!width || !height) return;
    const scale = this.scale * ratio;
    const [left, top] = this.toWorld(0, 0);
    const { colours, order, labels } = this.scene;
    const radius = ratio * Math.min(Math.max(170 * this.zoom ** 0.6 / Math.sqrt(order.length), 0.75), 4.5);
    const reach = Math.floor(radius);
    const disc = [];
    for (let dy = -reach; dy <= reach; dy++) {
      for (let dx = -reach; dx <= reach; dx++) {
        if (dx * dx + dy * dy <= radius * radius) disc.push(dy * width + dx);
      }
    }

    const context = canvas.getContext("2d", { willReadFrequently: true }); // In main memory.
    const image = context.createImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer);
    for (let k = 0; k < order.length; k++) {
      const i = order[k];
      if (xs[i] === MISSING) continue;
      const x = Math.round((xs[i] - left) * scale);
      const y = Math.round((top - ys[i]) * scale);
      if (x < reach || y < reach || x >= width - reach || y >= height - reach) continue;
      for (let d = 0; d < disc.length; d++) pixels[y * width + x + disc[d]] = colours[i];
    }
    context.putImageData(image, 0, 0);

    const size = 12 * ratio;
    Object.assign(context, {
      font: `600 ${size}px system-ui, sans-serif`, textAlign: "center", textBaseline: "middle",
      lineWidth: 3 * ratio, lineJoin: "round", strokeStyle: "#fff", fillStyle: INK,
    });
    const taken = [];
    for (const [text, worldX, worldY] of labels) {
      const x = (worldX - left) * scale;
      const y = (top - worldY) * scale - 0.8 * size; // Above, so as not to hide a small group.
      if (x < 0 || y < 0 || x > width || y > height || taken.length === MOST_LABELS) continue;
      const half = context.measureText(text).width / 2 + ratio;
      if (taken.some((b) => Math.abs(b.x - x) < b.half + half && Math.abs(b.y - y) < size)) continue;
      taken.push({ x, y, half });
      context.strokeText(text, x, y);
      context.fillText(text, x, y);
    }
  }
}
