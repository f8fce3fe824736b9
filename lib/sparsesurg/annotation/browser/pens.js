// The ways of drawing on a mask. A pen previews its shape; the kernel paints it.
// A polygon or an outline is saved as soon as it is whole, and again whenever it is edited.

import { drag } from "./dom.js";

const GRIP = 8; // pixels within which the pointer takes a corner or an edge

class Pen {
  points = [];

  constructor(editor) {
    Object.assign(this, { editor, screen: editor.screen, shape: Math.random() });
  }

  // Save what is unfinished, if that can be done. The pen is not used again.
  finish() {}

  follow(down, { move, release }) {
    this.editor.drawing = true;
    drag(down, {
      move: (event, moved) => {
        move(this.screen.pointOf(event), moved);
        this.screen.draw();
      },
      release: (moved) => {
        this.editor.drawing = false;
        release(moved);
      },
    });
  }

  trace(context, points) {
    context.beginPath();
    for (const point of points) context.lineTo(...this.screen.pixelOf(point));
  }

  dot(context, point, radius, fill) {
    context.beginPath();
    context.arc(...this.screen.pixelOf(point), radius, 0, 2 * Math.PI);
    Object.assign(context, { fillStyle: fill, strokeStyle: "black", lineWidth: 3 }).stroke();
    Object.assign(context, { strokeStyle: "white", lineWidth: 1.5 }).stroke();
    context.fill();
  }
}

export class Brush extends Pen {
  static hint = "Drag to paint. [ and ] change the size.";
  command = "stroke";
  strokes = new Set(); // that are not saved yet

  press(down) {
    if (down.button) return;
    const radius = this.editor.brushSize / 2 / this.screen.box[2];
    const stroke = { points: [this.screen.pointOf(down)], radius };
    this.strokes.add(stroke);
    this.follow(down, {
      move: (point) => stroke.points.push(point),
      release: () => this.editor.paint(this.command, stroke, () => this.strokes.delete(stroke)),
    });
  }

  draw(context, colour, pointer) {
    context.lineCap = context.lineJoin = "round";
    context.strokeStyle = `${this.command === "erase" ? "#ffffff" : colour}88`;
    for (const { points, radius } of this.strokes) {
      context.lineWidth = 2 * radius * this.screen.box[2];
      this.trace(context, [points[0], ...points]);
      context.stroke();
    }
    if (pointer) this.dot(context, pointer, this.editor.brushSize / 2, "transparent");
  }
}

export class Eraser extends Brush {
  static hint = "Drag to take off a tool, or the chosen tissue. What lay beneath comes back.";
  command = "erase";
}

export class Polygon extends Pen {
  static hint =
    "Click the corners, then the first again or Enter. Then drag a corner or an edge; " +
    "a right click removes a corner.";

  get open() {
    return this.points.length > 0 && !this.closed;
  }

  press(down) {
    const point = this.screen.pointOf(down);
    const distances = this.points.map((corner) => this.distance(point, corner, corner));
    const nearest = distances.indexOf(Math.min(...distances));
    let corner = distances[nearest] <= GRIP ? nearest : -1;
    if (down.button) return this.remove(corner);
    if (!this.closed) return this.extend(point, corner);
    if (corner < 0) {
      const edge = this.points.findIndex(
        (end, n) => this.distance(point, this.points.at(n - 1), end) <= GRIP,
      );
      if (edge < 0) return this.editor.newPen().press(down);
      this.points.splice((corner = edge), 0, point);
    }
    const move = (to, moved) => moved && (this.points[corner] = to);
    this.follow(down, { move, release: (moved) => moved && this.save() });
  }

  extend(point, corner) {
    if (corner < 0) this.points.push(point);
    else if (corner === 0 || corner === this.points.length - 1) this.finish(); // as a double click does
  }

  remove(corner) {
    if (corner < 0 || (this.closed && this.points.length === 3)) return;
    this.points.splice(corner, 1);
    if (this.closed) this.save();
  }

  finish() {
    if (!this.open || this.points.length < 3) return;
    this.closed = true;
    this.save();
  }

  save() {
    this.editor.paint("polygon", { shape: this.shape, points: [...this.points] });
  }

  // In pixels, from a point to the line between two others.
  distance(...points) {
    const [[x, y], [x0, y0], [x1, y1]] = points.map((point) => this.screen.pixelOf(point));
    const along = ((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0)) / ((x1 - x0) ** 2 + (y1 - y0) ** 2);
    const share = Math.max(0, Math.min(along || 0, 1));
    return Math.hypot(x - x0 - share * (x1 - x0), y - y0 - share * (y1 - y0));
  }

  draw(context, colour, pointer) {
    if (!this.points.length) return;
    this.trace(context, [...this.points, this.closed || !pointer ? this.points[0] : pointer]);
    Object.assign(context, { strokeStyle: "white", lineWidth: 1.5 }).stroke();
    for (const point of this.points) this.dot(context, point, 3.5, colour);
  }
}

// Turns a region that is already in the mask into a polygon.
export class Reshape extends Polygon {
  static hint = "Click a region to get its corners, then drag a corner or an edge.";

  extend(point) {
    const { editor, shape } = this;
    editor.act(async () => {
      const { points, label, error } = await editor.ask("corners", { shape, point });
      if (error) return editor.say(error, "warning");
      Object.assign(this, { points, closed: true });
      editor.label = label;
      editor.point();
      this.screen.draw();
    });
  }
}

// A point is [x, y, kind]: 1 inside, 0 outside, 2 and 3 the corners of a box, as SAM numbers them.
export class Outline extends Pen {
  static hint =
    "Click an instrument, or drag a box round it. More clicks add to it, and right or Shift " +
    "clicks take away. Enter starts another.";

  press(down) {
    const first = this.screen.pointOf(down);
    const kind = down.button || down.shiftKey ? 0 : 1;
    const move = (point, moved) => {
      if (!moved) return;
      const corner = (pick, kind) => [pick(first[0], point[0]), pick(first[1], point[1]), kind];
      this.box = [corner(Math.min, 2), corner(Math.max, 3)];
    };
    const release = (moved) => {
      if (moved) this.points = [...this.box, ...this.points.filter((point) => point[2] < 2)];
      else if (kind || this.points.length) this.points = [...this.points, [...first, kind]];
      else return;
      this.box = null;
      this.editor.paint("outline", { shape: this.shape, points: this.points });
    };
    this.follow(down, { move, release });
  }

  draw(context) {
    const box = this.box ?? this.points.filter((point) => point[2] >= 2);
    if (box.length) {
      const [[left, top], [right, bottom]] = box.map((point) => this.screen.pixelOf(point));
      context.strokeStyle = "white";
      context.strokeRect(left, top, right - left, bottom - top);
    }
    for (const point of this.points) {
      if (point[2] < 2) this.dot(context, point, 4, point[2] ? "#00c070" : "#e02020");
    }
  }
}
