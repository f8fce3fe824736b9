// Clicks, a timeline with boundaries to drag, and tool presence.

const TOOL_KEYS = "qwertyuiop";

class TimelineEditor extends Player {
  constructor(model, el) {
    super(model, el);
    [this.top, this.phases, this.tools] = [0, 1, 2].map(() => make("div", { className: "bar" }));
    this.readout = make("span");
    this.drawn = []; // what each track shows
    this.actions = make("span", { className: "bar" });
    this.top.append(this.chooser, this.readout, this.actions);
    this.tracks = make("div", { className: "tracks" });
    const scrubbing = make("div", { className: "tracks" }, make("span"), this.scrubber);
    const parts = [this.top, this.screen, scrubbing, this.tracks, this.phases, this.tools];
    this.root.append(...parts, this.status);
    this.refresh();
  }

  advise() {
    const places = this.scene.advice.map(([place]) => place);
    if (places.length) this.go(places.find((place) => place > this.position) ?? places[0]);
    return true;
  }

  pressed(event) {
    const { phases = [], tools = [] } = this.scene;
    const [phase, tool] = [digit(event), TOOL_KEYS.indexOf(event.key.toLowerCase())];
    if (phase < phases.length) return this.here(event.shiftKey ? "begin" : "click", { phase });
    if (tool >= 0 && tool < tools.length) return this.here("tool", { tool });
    if (["Delete", "Backspace"].includes(event.key)) return this.here("click", { phase: -1 });
    if (event.key === "x" && tools.length) return this.here("tool", { tool: -1 });
    if (event.key === "c") return this.here("carry");
    return event.key === "n" && this.advise();
  }

  colour(index) {
    return this.scene.colours[index % this.scene.colours.length];
  }

  // Pressing a track moves there. Pressing a grip drags its boundary, and shows the frame under it.
  track(label, className, children) {
    const node = make("div", { className: `track ${className}` }, ...children);
    const under = ({ clientX }) => {
      const { left, width } = node.getBoundingClientRect();
      return ((clientX - left) / width) * this.scene.length;
    };
    node.onpointerdown = (down) => {
      const { start, least, most } = down.target.dataset;
      const to = (event) => Math.max(least, Math.min(most, Math.round(under(event))));
      node.setPointerCapture(down.pointerId);
      this.dragging = true;
      if (start) this.drawn = []; // the grip leaves its place, and may be refused another
      node.onpointermove = (event) => {
        if (start) down.target.style.left = `${(100 * to(event)) / this.scene.length}%`;
        this.go(start ? to(event) : Math.floor(under(event)));
      };
      node.onlostpointercapture = () => {
        node.onpointermove = this.dragging = null;
      };
      node.onpointerup = (event) => {
        if (start && to(event) !== Number(start)) {
          this.send({ do: "drag", start: Number(start), to: to(event) });
        }
      };
      node.onpointermove(down);
    };
    return [make("span", { title: label }, label), node];
  }

  // A long video has thousands of blocks, so a track is built again only when it has changed.
  redraw(index, label, className, shown, children) {
    const now = JSON.stringify([this.scene.length, label, shown]);
    if (this.drawn[index] === now) return;
    this.drawn[index] = now;
    this.track(label, className, children()).forEach((node, part) => {
      const earlier = this.tracks.children[2 * index + part];
      if (earlier) earlier.replaceWith(node);
      else this.tracks.append(node);
    });
  }

  draw() {
    const { phases, tools, clicks, advice, timeline, presence, origin, predicted } = this.scene;
    const at = (runs) => runs.find(([, end]) => end > this.scene.position)[2];
    const shown = phases[at(timeline)] ?? "";
    this.readout.textContent = `${clock(this.scene.time)}, frame ${this.scene.frame}  ${shown}`;
    if (this.dragging) return;

    const named = (phase) => ({ background: this.colour(phase), title: phases[phase] });
    const pins = clicks.map(([place, phase]) => this.placed("pin", place + 0.5, named(phase)));
    const hints = advice.map(([place, kind]) => {
      const title = kind === "check" ? "The pictures disagree with this click" : "Click here";
      return this.placed("hint", place + 0.5, { title }, kind === "check" ? "!" : "?");
    });
    const blocks = timeline
      .filter(([, , phase]) => phase >= 0)
      .map(([start, end, phase]) => this.placed("block", start, { end, ...named(phase) }));
    const grips = timeline.slice(1).map(([start, end], before) => {
      const grip = this.placed("grip", start);
      Object.assign(grip.dataset, { start, least: timeline[before][0], most: end });
      return grip;
    });
    const seen = (runs, tool) =>
      runs
        .filter(([, , value]) => value >= 0)
        .map(([start, end, value]) =>
          this.placed("block", start, { end, background: value ? this.colour(tool) : "#d8d8d8" }),
        );
    const title = blocks.length ? `timeline (${origin})` : "timeline";
    this.redraw(0, "clicks", "clicks", [advice, clicks], () => [...hints, ...pins]);
    this.redraw(1, title, "", timeline, () => [...blocks, ...grips]);
    presence.forEach((runs, n) => this.redraw(2 + n, tools[n], "thin", runs, () => seen(runs, n)));

    const clicked = clicks.find(([place]) => place === this.scene.position)?.[1];
    this.phases.replaceChildren(
      ...phases.map((name, phase) => {
        const act = (event) => this.here(event.shiftKey ? "begin" : "click", { phase });
        const look = { colour: this.colour(phase), pressed: phase === clicked };
        return button(name, phase < 10 && `${(phase + 1) % 10}`, act, look);
      }),
      button("No click", "Del", () => this.here("click", { phase: -1 })),
    );
    this.tools.hidden = !tools.length;
    this.tools.replaceChildren(
      ...tools.map((name, tool) => {
        const look = { colour: this.colour(tool), pressed: at(presence[tool]) === 1 };
        return button(name, TOOL_KEYS[tool], () => this.here("tool", { tool }), look);
      }),
      ...(tools.length
        ? [
            button("No tools", "x", () => this.here("tool", { tool: -1 })),
            button("Carry to here", "c", () => this.here("carry")),
          ]
        : []),
    );
    this.actions.replaceChildren(
      button("Undo", "z", () => this.undo()),
      button("Next suggestion", "n", () => this.advise(), { disabled: !advice.length }),
      button("Use prediction", "", () => this.send({ do: "predict" }), { disabled: !predicted }),
      button("Save timeline", "", () => this.send({ do: "approve" }), {
        disabled: origin === "saved" || !blocks.length,
      }),
    );
  }
}

export default { render: ({ model, el }) => void new TimelineEditor(model, el) };
