// Tracks over one time axis, zoomed and panned. Frame i of a video covers the positions i to i + 1.

import { blank, clamp, clock, drag, make } from "./dom.js";

const REACH = 7; // pixels within which the pointer snaps to a mark
const TREMOR = 2; // pixels
const FEWEST_FRAMES = 20; // in view
const TICKS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600]; // seconds

export class Tracks {
  // `seek` moves the cursor, and `snaps` gives the frames that attract it.
  constructor({ seek, snaps, hasFocus }) {
    Object.assign(this, {
      seek,
      snaps,
      rows: [],
      times: [],
      keyframes: [],
      start: 0,
      span: 1,
      index: 0,
    });
    this.cursor = make("div", { className: "cursor" });
    this.thumb = make("div");
    this.scrollbar = make("div", { className: "scrollbar", ariaLabel: "part in view" }, this.thumb);
    this.scrollbar.onpointerdown = (down) => this.scroll(down);
    this.labels = make("div", { className: "labels" });
    this.lanes = make("div", { className: "lanes" }, this.cursor, this.scrollbar);
    this.node = make("div", { className: "tracks" }, this.labels, this.lanes);
    this.lanes.onwheel = (event) => {
      if (!hasFocus()) return;
      event.preventDefault();
      const sideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
      if (sideways) this.view(this.start + (event.deltaX || event.deltaY) / this.scale, this.span);
      else this.zoom(Math.exp(-event.deltaY / 300), this.positionOf(event));
    };
    new ResizeObserver(() => this.draw()).observe(this.lanes);
  }

  open(times, keyframes = []) {
    Object.assign(this, { times, keyframes });
    this.view(0, times.length);
  }

  // A track is {label, height, draw(context), press(event)}. A press that gives false seeks.
  set(tracks) {
    const all = [{ label: "", height: 16, draw: (context) => this.drawRuler(context) }, ...tracks];
    for (const row of this.rows.splice(all.length))
      [row.label, row.canvas].forEach((n) => n.remove());
    all.forEach((track, n) => {
      const row = Object.assign((this.rows[n] ??= this.addRow()), { track });
      row.label.textContent = row.label.title = row.canvas.ariaLabel = track.label;
      row.label.style.height = row.label.style.lineHeight = `${track.height}px`;
      row.canvas.style.height = `${track.height}px`;
    });
    this.draw();
  }

  addRow() {
    const row = { label: make("div"), canvas: make("canvas") };
    row.canvas.onpointerdown = (down) => down.button || row.track.press?.(down) || this.scrub(down);
    row.canvas.onpointermove = (event) => {
      const { cursor = "", title = "" } = row.track.hover?.(event) ?? {};
      Object.assign(row.canvas, { title }).style.cursor = cursor;
    };
    this.labels.append(row.label);
    this.scrollbar.before(row.canvas);
    return row;
  }

  get scale() {
    return this.lanes.clientWidth / this.span;
  }

  x(position) {
    return (position - this.start) * this.scale;
  }

  positionOf({ clientX }) {
    return this.start + (clientX - this.lanes.getBoundingClientRect().left) / this.scale;
  }

  // The one of some positions that lies closest to another, if it is within reach.
  near(positions, position, reach = REACH) {
    const distance = (other) => Math.abs(other - position) * this.scale;
    return positions
      .filter((p) => distance(p) <= reach)
      .sort((a, b) => distance(a) - distance(b))[0];
  }

  indexOf(event) {
    const position = this.positionOf(event);
    const snapped = this.near(this.snaps(), position - 0.5);
    return snapped ?? this.quickIndex(clamp(Math.floor(position), 0, this.times.length - 1));
  }

  // A key frame shows at once, so one is taken where the pointer can't tell the difference.
  quickIndex(index) {
    const atAnEnd = index <= 0 || index >= this.times.length - 1;
    return atAnEnd ? index : (this.near(this.keyframes, index, TREMOR) ?? index);
  }

  scrub(down) {
    this.seek(this.indexOf(down));
    drag(down, { move: (event, moved) => moved && this.seek(this.indexOf(event)) });
  }

  scroll(down) {
    const { length } = this.times;
    const under = (event) => ((this.positionOf(event) - this.start) / this.span) * length;
    const grip = down.target === this.thumb ? under(down) - this.start : this.span / 2;
    const move = (event) => this.view(under(event) - grip, this.span);
    move(down);
    drag(down, { move });
  }

  zoom(factor, around = this.index + 0.5) {
    const span = Math.max(this.span / factor, FEWEST_FRAMES);
    this.view(around - ((around - this.start) * span) / this.span, span);
  }

  view(start, span) {
    this.span = clamp(span, 1, this.times.length);
    this.start = clamp(start, 0, this.times.length - this.span);
    this.draw();
  }

  point(index) {
    this.index = index;
    const outside = index + 1 <= this.start || index >= this.start + this.span;
    if (outside) this.view(index - this.span / 2, this.span);
    this.placeCursor();
  }

  placeCursor() {
    this.cursor.style.left = `${(100 * (this.index + 0.5 - this.start)) / this.span}%`;
  }

  draw() {
    const percent = (frames) => `${(100 * frames) / this.times.length}%`;
    Object.assign(this.thumb.style, { left: percent(this.start), width: percent(this.span) });
    this.scrollbar.classList.toggle("zoomed", this.span < this.times.length);
    this.placeCursor();
    for (const { canvas, track } of this.rows) {
      const context = blank(canvas);
      context.font = "11px system-ui, sans-serif";
      context.textBaseline = "middle";
      if (this.times.length && canvas.clientWidth) track.draw(context);
    }
  }

  // A run of frames, at least a pixel wide, with its name if that fits.
  block(context, start, end, colour, name = "") {
    const left = Math.max(this.x(start), 0);
    const width = Math.min(this.x(end), this.lanes.clientWidth) - left;
    if (width <= 0) return;
    const height = context.canvas.clientHeight;
    context.fillStyle = colour;
    context.fillRect(left, 0, Math.max(width, 1), height);
    if (!name || context.measureText(name).width + 12 > width) return;
    const [red, green, blue] = colour.match(/\w\w/g).map((hex) => parseInt(hex, 16));
    context.fillStyle = 3 * red + 6 * green + blue > 1200 ? "black" : "white";
    context.fillText(name, left + 6, height / 2);
  }

  drawRuler(context) {
    const [first, last] = [Math.floor(this.start), Math.ceil(this.start + this.span) - 1];
    const seconds = (this.times[last] - this.times[first]) * (70 / this.lanes.clientWidth);
    const tick = TICKS.find((step) => step >= seconds) ?? 3600 * Math.ceil(seconds / 3600);
    const count = (index) => Math.floor(this.times[index] / tick + 1e-6);
    let free = -1;
    context.fillStyle = "#555";
    for (let index = first; index <= last; index++) {
      if ((index && count(index) === count(index - 1)) || this.x(index) < free) continue;
      context.fillRect(this.x(index), 2, 1, 14);
      context.fillText(clock(this.times[index] + 1e-6), this.x(index) + 4, 8);
      free = this.x(index) + 55;
    }
  }
}
