// The picture, with its overlay, zoomed and panned. Points are shares of the picture's sides.

import { blank, button, clamp, drag, make } from "./dom.js";

const MOST_ZOOM = 24;

export class Screen {
  constructor(hasFocus) {
    this.canvas = make("canvas", { ariaLabel: "picture", oncontextmenu: () => false });
    this.message = make("div", { className: "message" });
    this.fitButton = button("Whole picture", "", () => this.fit());
    this.node = make("div", { className: "screen" }, this.canvas, this.message, this.fitButton);
    this.onPress = null; // takes the pointer, which otherwise pans
    this.decorate = null; // draws over the picture
    this.canvas.onpointerdown = (event) => {
      if (!this.picture) return;
      if (this.onPress && event.button !== 1 && !event.altKey) this.onPress(event);
      else this.pan(event);
    };
    this.canvas.onwheel = (event) => {
      if (!hasFocus() || !this.picture) return; // or the notebook could not be scrolled past
      event.preventDefault();
      this.zoomAt(event, Math.exp(-event.deltaY / 400));
    };
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    this.fit();
  }

  show(picture, overlay = null, message = "") {
    this.picture?.close();
    Object.assign(this, { picture, overlay });
    this.message.textContent = message;
    this.draw();
  }

  fit() {
    Object.assign(this, { zoom: 1, centre: [0.5, 0.5] });
    this.draw();
  }

  // The picture's left, top, width and height on the canvas. It keeps its shape, and stays in view.
  get box() {
    const room = [this.canvas.clientWidth, this.canvas.clientHeight];
    const { width, height } = this.picture;
    const scale = this.zoom * Math.min(room[0] / width, room[1] / height);
    const size = [width * scale, height * scale];
    this.centre = this.centre.map((share, axis) => {
      const margin = Math.min(0.5, room[axis] / size[axis] / 2) || 0.5;
      return clamp(share, margin, 1 - margin);
    });
    return [...size.map((side, axis) => room[axis] / 2 - this.centre[axis] * side), ...size];
  }

  pointOf({ clientX, clientY }) {
    const canvas = this.canvas.getBoundingClientRect();
    const [left, top, width, height] = this.box;
    return [(clientX - canvas.left - left) / width, (clientY - canvas.top - top) / height];
  }

  pixelOf([x, y]) {
    const [left, top, width, height] = this.box;
    return [left + x * width, top + y * height];
  }

  zoomAt(event, factor) {
    const point = this.pointOf(event);
    this.zoom = clamp(this.zoom * factor, 1, MOST_ZOOM);
    this.hold(point, event);
  }

  pan(down) {
    const point = this.pointOf(down);
    drag(down, { move: (event) => this.hold(point, event) });
  }

  // Move the picture so that a point of it lies under the pointer.
  hold(point, event) {
    const under = this.pointOf(event);
    this.centre = this.centre.map((share, axis) => share + point[axis] - under[axis]);
    this.draw();
  }

  draw() {
    const context = blank(this.canvas);
    this.fitButton.hidden = this.zoom === 1;
    if (!this.picture) return;
    context.drawImage(this.picture, ...this.box);
    if (this.overlay && !this.overlayHidden) context.drawImage(this.overlay, ...this.box);
    context.save();
    this.decorate?.(context);
    context.restore();
  }
}
