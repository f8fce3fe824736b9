// The editor for masks.

import { button, clock, digitKey, digitOf, make } from "./dom.js";
import { Editor } from "./editor.js";
import { Brush, Eraser, Outline, Polygon, Reshape } from "./pens.js";
import { Stopwatch } from "./stopwatch.js";

const PENS = {
  o: ["Outline", Outline],
  b: ["Brush", Brush],
  e: ["Eraser", Eraser],
  p: ["Polygon", Polygon],
  r: ["Reshape", Reshape],
};
const HELP = [
  ["1 … 0", "choose that tool; with Shift, that tissue"],
  ["o b e p r", "outline by clicks, brush, eraser, polygon, reshape; Esc lets go of a shape"],
  ["Enter", "finish the shape, or else accept the frame as it is shown and go on"],
  ["x", "nothing is there"],
  ["c", "carry this mask to the frames around it, as proposals"],
  ["↑ ↓", "the previous or next reviewed frame"],
  ["Alt drag", "pan the picture; h hides the mask"],
];

class MaskEditor extends Editor {
  sceneIsPerFrame = true;
  penKey = "b";
  label = null; // the chosen class's id
  savedPoints = new Map(); // the pen's points at each version of the mask, for undo

  constructor(model, el) {
    super(model, el, HELP);
    this.stopwatch = new Stopwatch(this.root);
    this.root.addEventListener("focusout", () => this.logTime());
    this.buildPens();
    const [tool, tissue] = ["tools", "tissues"].map((group) => (n) => this.chooseClass(group, n));
    const shifted = (n) => digitKey(n) && `⇧${digitKey(n)}`;
    this.tools = this.classList({ title: "Tools", kind: "tool", keyOf: digitKey, onChoose: tool });
    this.tissues = this.classList({
      title: "Tissue",
      kind: "tissue",
      keyOf: shifted,
      onChoose: tissue,
    });
    this.hideButton = button("Hide mask", "h", () => this.toggleOverlay());
    this.actions.append(
      button("Accept", "Enter", () => this.accept()),
      button("Empty", "x", () => this.clear()),
      button("Carry", "c", () => this.carry()),
      this.hideButton,
    );
    this.screen.onPress = (event) => this.press(event);
    this.screen.decorate = (context) => this.pen.draw(context, this.chosen?.colour, this.pointer);
    this.screen.canvas.onpointermove = this.screen.canvas.onpointerleave = (event) => {
      this.pointer =
        event.type === "pointermove" && this.screen.picture && this.screen.pointOf(event);
      this.screen.draw();
    };
    this.choosePen("b");
  }

  buildPens() {
    const entries = Object.entries(PENS);
    this.penButtons = entries.map(([key, [name]]) => button(name, key, () => this.choosePen(key)));
    this.size = make("input", {
      type: "range",
      min: 2,
      max: 80,
      value: 14,
      ariaLabel: "brush size",
    });
    this.hint = make("small");
    const pens = make("div", { className: "bar" }, ...this.penButtons);
    this.sizeRow = make("label", { className: "bar" }, "Size", this.size);
    this.side.append(make("section", {}, make("h3", {}, "Draw"), pens, this.sizeRow, this.hint));
  }

  get brushSize() {
    return this.size.valueAsNumber;
  }

  get chosen() {
    return this.classes?.find(({ label }) => label === this.label);
  }

  // ---- Drawing

  newPen() {
    this.pen = new PENS[this.penKey][1](this);
    this.savedPoints.clear();
    this.screen.draw();
    return this.pen;
  }

  leave() {
    this.pen.finish();
    this.newPen();
  }

  choosePen(key) {
    this.pen?.finish();
    this.penKey = key;
    Object.keys(PENS).forEach((other, n) => (this.penButtons[n].ariaPressed = other === key));
    this.hint.textContent = PENS[key][1].hint;
    this.sizeRow.hidden = !(this.newPen() instanceof Brush);
    this.prepare();
  }

  chooseClass(group, position) {
    const classes = this.scene?.[group].length ? this.scene[group] : this.scene?.tissues;
    if (!classes?.[position]) return;
    if (!this.pen.open) this.newPen(); // an open polygon takes the new class
    this.label = classes[position].label;
    this.point();
  }

  press(event) {
    if (this.playback) return this.go(this.index);
    if (!this.scene || this.shown !== this.index) return;
    if (!this.chosen) return this.say("Add a tool or a tissue first.", "warning");
    this.drawnOn = { item: this.item, index: this.index };
    this.pen.press(event);
    this.screen.draw();
  }

  // Save a shape on the frame that it was drawn on.
  paint(command, details, onDone) {
    const { drawnOn, label, pen } = this;
    this.act(async () => {
      const stillThere = drawnOn.item === this.item && drawnOn.index === this.index;
      const { error } = stillThere
        ? await this.edit(command, { ...details, label })
        : { error: true };
      if (!stillThere) this.say("Not drawn: the frame changed under the pen.", "failed");
      if (error) this.newPen();
      else if (pen === this.pen && details.shape)
        this.savedPoints.set(this.scene?.versions.mask, details.points);
      onDone?.();
      this.screen.draw();
    });
  }

  retrace(command) {
    if (this.pen.open && command === "undo") {
      this.pen.points.pop();
      return this.screen.draw();
    }
    super.retrace(command);
    this.act(() => {
      const points = this.savedPoints.get(this.scene?.versions.mask);
      if (points) this.pen.points = [...points];
      else this.newPen();
      this.screen.draw();
    });
  }

  // Outlining needs a frame to be prepared. The kernel does this one, then the next few.
  async prepare() {
    if (this.penKey !== "o" || !this.scene) return;
    const note = (text) => this.penKey === "o" && (this.hint.textContent = text);
    const request = (this.preparing = this.ask("prepare", {}, ({ progress }) =>
      note(progress || Outline.hint),
    ));
    const { error } = await request;
    if (request === this.preparing) note(error ?? Outline.hint);
  }

  // ---- Whole frames

  enter() {
    if (this.pen.open && this.pen.points.length < 3)
      this.say("A polygon needs three corners. Esc drops it.", "warning");
    else if (this.pen.open) this.pen.finish();
    else if (this.pen instanceof Outline && this.pen.points.length) this.newPen();
    else this.accept();
    this.screen.draw();
  }

  accept() {
    if (this.pen.open && this.pen.points.length < 3) return this.enter();
    this.review("accept");
    this.move(() => this.afterSteps(1));
  }

  clear() {
    this.newPen();
    this.review("clear");
  }

  carry() {
    this.whenStill(() => void this.startJob("carry"));
  }

  review(command) {
    this.whenStill(() => this.edit(command));
  }

  // While playing, the first press only stops, so that nothing passing by gets reviewed.
  whenStill(action) {
    this.leave();
    this.act(() => {
      if (!this.playback) return this.scene && action();
      this.pending = [];
      this.go(this.index);
    });
  }

  async edit(command, details) {
    this.logTime();
    return super.edit(command, details);
  }

  async open(item, index) {
    this.logTime();
    await super.open(item, index);
  }

  logTime() {
    const seconds = this.stopwatch?.take();
    if (seconds && this.scene?.timed) this.ask("time", { seconds });
  }

  toggleOverlay() {
    this.hideButton.ariaPressed = this.screen.overlayHidden = !this.screen.overlayHidden;
    this.screen.draw();
  }

  resizeBrush(by) {
    this.size.valueAsNumber += by;
    this.screen.draw();
  }

  editingKey(key, event) {
    if (digitOf(event) >= 0)
      return () => this.chooseClass(event.shiftKey ? "tissues" : "tools", digitOf(event));
    if (PENS[key]) return () => this.choosePen(key);
    return {
      Enter: () => this.enter(),
      Escape: () => this.newPen(),
      "[": () => this.resizeBrush(-3),
      "]": () => this.resizeBrush(3),
      h: () => this.toggleOverlay(),
      x: () => this.clear(),
      c: () => this.carry(),
    }[key];
  }

  // ---- Showing

  marks() {
    return this.scene.reviewed;
  }

  async look() {
    await super.look();
    if (this.drawnOn && (this.drawnOn.item !== this.item || this.drawnOn.index !== this.index))
      this.newPen();
    if (!this.unseen) this.prepare();
  }

  drawScene() {
    const { tools, tissues, reviewed, proposed, steps } = this.scene;
    this.video.steps = steps;
    this.classes = [...tools, ...tissues];
    this.label = (this.chosen ?? this.classes[0])?.label;
    this.tools.fill(tools);
    this.tissues.fill(tissues);
    const track = (label, indexes, colour) => {
      const width = () => Math.max(1, 4 / this.tracks.scale) / 2;
      const draw = (context) =>
        indexes.forEach((i) =>
          this.tracks.block(context, i + 0.5 - width(), i + 0.5 + width(), colour),
        );
      return { label, height: 14, draw };
    };
    this.tracks.set([
      this.filmstrip,
      track("reviewed", reviewed, "#009e73"),
      track("proposed", proposed, "#e69f00"),
    ]);
  }

  drawFrame() {
    const { tools, tissues, reviewed, proposed, timed, seconds } = this.scene;
    this.tools.press((n) => tools[n].label === this.label);
    this.tissues.press((n) => tissues[n].label === this.label);
    const unreviewed = proposed.includes(this.index) ? "proposed, not reviewed" : "not reviewed";
    const state = reviewed.includes(this.index) ? "reviewed" : unreviewed;
    return timed ? `${state} · ${clock(seconds + this.stopwatch.seconds)} spent` : state;
  }
}

export default { render: ({ model, el }) => void new MaskEditor(model, el) };
