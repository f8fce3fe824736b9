// A brush, an eraser and a polygon. The kernel paints the mask; this only previews and times.

const IDLE = 30; // seconds without input after which the timer stops

class MaskEditor extends Player {
  constructor(model, el) {
    super(model, el);
    Object.assign(this, { tool: "brush", chosen: 0, points: [], unsent: 0, lastInput: -Infinity });
    [this.top, this.modes, this.classes] = [0, 1, 2].map(() => make("div", { className: "bar" }));
    [this.readout, this.timer] = [make("span"), make("span", { role: "timer" })];
    this.actions = make("span", { className: "bar" });
    this.top.append(this.chooser, this.readout, this.timer, this.actions);
    this.size = make("input", { type: "range", min: 1, max: 60, value: 12, ariaLabel: "brush size" });
    this.layer = make("img", { className: "layer", alt: "" });
    this.canvas = make("canvas");
    this.screen.append(this.layer, this.canvas);
    this.done = make("div", { className: "track thin" });
    const rows = [make("span"), this.scrubber, make("span", {}, "reviewed"), this.done];
    const tracks = make("div", { className: "tracks" }, ...rows);
    this.root.append(this.top, this.screen, tracks, this.modes, this.classes, this.status);

    this.canvas.onpointerdown = (event) => this.touch(event);
    this.canvas.onpointermove = (event) => this.stroking && this.extend(event);
    this.canvas.onlostpointercapture = () => this.stroking && this.finish();
    this.canvas.ondblclick = () => this.finish();
    for (const kind of ["pointerdown", "pointermove", "keydown"]) {
      this.root.addEventListener(kind, () => this.active(), true);
    }
    this.root.addEventListener("focusout", () => this.unsent && this.send({ do: "tick" }));
    this.refresh();
  }

  // Time counts from one input to the next, while the editor has the keyboard.
  active() {
    const now = performance.now() / 1000;
    if (!this.root.contains(document.activeElement)) return (this.lastInput = -Infinity);
    if (now - this.lastInput < IDLE) this.unsent += now - this.lastInput;
    this.lastInput = now;
    this.timer.textContent = this.scene.seconds ? clock(this.scene.seconds + this.unsent) : "";
  }

  transmit(command) {
    super.transmit({ ...command, seconds: this.unsent });
    this.unsent = 0;
  }

  go(position) {
    if (this.points.length) return this.point(); // an open shape belongs to this frame
    super.go(position);
  }

  accept() {
    this.here("accept");
    this.go(this.position + 1);
    return true;
  }

  open() {
    this.points = [];
    super.open();
  }

  pick(changes) {
    Object.assign(this, changes);
    if (changes.tool) this.points = [];
    this.draw();
    return true;
  }

  touch(event) {
    if (event.button || !this.scene.classes?.length) return;
    this.stroking = this.tool !== "polygon";
    this.canvas.setPointerCapture(event.pointerId);
    this.extend(event);
  }

  extend({ clientX, clientY }) {
    const { left, top, width, height } = this.canvas.getBoundingClientRect();
    this.points.push([(clientX - left) / width, (clientY - top) / height]);
    this.preview();
  }

  finish() {
    const [points, polygon] = [this.points, this.tool === "polygon"];
    if (points.length < (polygon ? 3 : 1)) return true;
    const label = this.tool === "eraser" ? 0 : this.scene.classes[this.chosen][0];
    const radius = polygon ? 0 : this.size.valueAsNumber / 2 / this.canvas.clientWidth;
    Object.assign(this, { points: [], stroking: false });
    return this.here("draw", { label, points, radius });
  }

  preview() {
    const [width, height] = [this.canvas.clientWidth, this.canvas.clientHeight];
    const pen = Object.assign(this.canvas, { width, height }).getContext("2d");
    if (!this.points.length) return;
    pen.lineCap = pen.lineJoin = "round";
    pen.lineWidth = this.tool === "polygon" ? 2 : this.size.valueAsNumber;
    pen.strokeStyle = this.tool === "eraser" ? "#ffffff99" : this.scene.classes[this.chosen][2];
    for (const [x, y] of this.points) pen.lineTo(x * width + 0.01, y * height);
    pen.lineTo(this.points.at(-1)[0] * width, this.points.at(-1)[1] * height);
    pen.stroke();
  }

  undo() {
    if (this.points.pop()) this.preview();
    else super.undo();
  }

  pressed(event) {
    const tool = { b: "brush", e: "eraser", p: "polygon", Escape: this.tool }[event.key];
    if (tool) return this.pick({ tool });
    if (digit(event) < this.scene.classes.length) return this.pick({ chosen: digit(event) });
    if (event.key === "Enter") return this.points.length ? this.finish() : this.accept();
    if (event.key === "h") return this.pick({ hidden: !this.hidden });
    const command = { x: "clear", c: "carry" }[event.key];
    return command && this.here(command);
  }

  draw() {
    const { classes, reviewed, length, frame, position, seconds } = this.scene;
    URL.revokeObjectURL(this.layer.src);
    this.layer.src = URL.createObjectURL(new Blob([this.model.get("overlay")]));
    this.layer.style.opacity = this.hidden ? 0 : 0.55;
    this.preview();
    const state = reviewed.includes(position) ? "reviewed" : "not reviewed";
    this.readout.textContent = `frame ${frame}, ${state}`;
    this.timer.textContent = seconds ? clock(seconds) : "";
    this.done.replaceChildren(
      ...reviewed.map((place) => this.placed("block", place, { end: place + 1, background: "#009e73" })),
    );
    this.done.title = `${reviewed.length} of ${length}`;
    const mode = (tool, label) =>
      button(label, tool[0], () => this.pick({ tool }), { pressed: tool === this.tool });
    if (!this.modes.contains(document.activeElement)) {
      const hide = () => this.pick({ hidden: !this.hidden });
      this.modes.replaceChildren(
        ...[mode("brush", "Brush"), mode("eraser", "Eraser"), mode("polygon", "Polygon")],
        ...["size", this.size, button("Hide mask", "h", hide, { pressed: !!this.hidden })],
      );
    }
    this.classes.replaceChildren(
      ...classes.map(([, name, colour], chosen) => {
        const look = { colour, pressed: chosen === this.chosen };
        return button(name, chosen < 10 && `${(chosen + 1) % 10}`, () => this.pick({ chosen }), look);
      }),
      classes.length ? "" : "List the tools or mask_classes in study.yaml, then run this again.",
    );
    this.actions.replaceChildren(
      button("Undo", "z", () => this.undo()),
      button("Accept", "Enter", () => this.accept()),
      button("Empty", "x", () => this.here("clear")),
      button("Carry through the clip", "c", () => this.here("carry")),
    );
  }
}

export default { render: ({ model, el }) => void new MaskEditor(model, el) };
