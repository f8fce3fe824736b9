// The editor for clicks, timelines and tool presence.

import { button, clock, digitKey, digitOf, neighbour } from "./dom.js";
import { Editor } from "./editor.js";
import { ADVICE, clickTrack, modelTrack, runAt, timelineTrack, toolTrack } from "./phase_tracks.js";

const TOOL_KEYS = [..."qwertyuiop"];
const HELP = [
  ["1 … 0", "click that phase on this frame, well inside the phase; Del removes the click"],
  ["↑ ↓", "the previous or next click"],
  ["f", "fit the model to the clicks so far"],
  ["n", "the next place to click (?) or to check (!)"],
  ["Shift 1 … 0", "start that phase here; b brings the nearest boundary here, or drag it"],
  ["q … p", "switch that tool here; x is no tools; c carries the last switch up to here"],
];

class TimelineEditor extends Editor {
  anchor = null; // the tools that were last switched, and where

  constructor(model, el) {
    super(model, el, HELP);
    const onChoose = (phase, event) => this.markPhase(phase, event);
    this.phases = this.classList(
      { title: "Phases", kind: "phase", keyOf: digitKey, onChoose },
      button("Remove click", "Del", () => this.change("unclick")),
    );
    this.carryButton = button("Carry to here", "c", () => this.carry());
    this.tools = this.classList(
      {
        title: "Tools",
        kind: "tool",
        keyOf: (n) => TOOL_KEYS[n],
        onChoose: (n) => this.switchTool(n),
      },
      button("No tools", "x", () => this.switchTool(-1)),
      this.carryButton,
    );
    this.predictButton = button("Use prediction", "", () => this.change("predict"));
    this.saveButton = button("Save timeline", "", () => this.change("approve"));
    this.actions.append(
      button("Fit model", "f", () => this.fit()),
      button("Next suggestion", "n", () => this.advise()),
      this.predictButton,
      this.saveButton,
    );
    this.say(
      "Space plays. Well inside each phase, press its digit. After a few videos, press f.",
      "hint",
    );
  }

  change(command, details) {
    this.act(() => this.scene && this.edit(command, details));
  }

  fit() {
    this.act(() => void this.startJob("fit"));
  }

  markPhase(phase, { shiftKey }) {
    this.act(() => this.scene?.phases[phase] && this.edit(shiftKey ? "begin" : "click", { phase }));
  }

  // A tool of -1 switches them all off.
  switchTool(tool) {
    this.act(async () => {
      if (!this.scene?.tools[Math.max(tool, 0)]) return;
      const { item, index, anchor } = this;
      if ((await this.edit("tool", { tool })).error) return;
      const tools = tool < 0 ? this.scene.tools.keys() : [tool];
      const earlier =
        anchor?.item === item && anchor.index === index && !anchor.carried ? anchor.tools : [];
      this.setAnchor({ item, index, tools: [...earlier, ...tools] });
    });
  }

  carry() {
    this.act(async () => {
      if (!this.scene) return;
      const { item, index } = this;
      const anchor = this.anchor?.item === item ? this.anchor : null;
      const { error } = await this.edit(
        "carry",
        anchor && { source: anchor.index, tools: anchor.tools },
      );
      if (anchor && !error) this.setAnchor({ ...anchor, index, carried: true });
    });
  }

  setAnchor(anchor) {
    this.anchor = anchor;
    const here = anchor?.item === this.item;
    this.carryButton.lastChild.data = here
      ? `Carry from ${clock(this.video.times[anchor.index])}`
      : "Carry to here";
  }

  // The next advice in this video or, once there is none, in the next video that has some.
  advise() {
    this.act(async () => {
      if (!this.scene) return;
      const places = this.scene.advice.map(([index]) => index);
      if (places.length) return this.goToAdvice(neighbour(places, this.index, 1) ?? places[0]);
      const { next, advice, error } = await this.ask("advised");
      if (error || !advice)
        return this.say(error ?? "No suggestion is left. Press f to fit the model.", "warning");
      await this.open(next, advice[0]);
      this.say(ADVICE[advice[1]], "hint");
    });
  }

  goToAdvice(index) {
    this.say(ADVICE[this.scene.advice.find(([place]) => place === index)[1]], "hint");
    this.go(index);
  }

  bringBoundary() {
    this.act(() => {
      const distance = (start) => Math.abs(start - this.index);
      const starts = this.scene?.timeline.slice(1).map(([start]) => start) ?? [];
      const [start] = starts.sort((a, b) => distance(a) - distance(b));
      return start && this.edit("drag", { start, to: this.index });
    });
  }

  marks() {
    return this.scene.clicks.map(([index]) => index);
  }

  snaps() {
    return [...this.marks(), ...this.scene.advice.map(([index]) => index)];
  }

  editingKey(key, event) {
    if (digitOf(event) >= 0) return () => this.markPhase(digitOf(event), event);
    if (TOOL_KEYS.includes(key)) return () => this.switchTool(TOOL_KEYS.indexOf(key));
    return {
      Delete: () => this.change("unclick"),
      Backspace: () => this.change("unclick"),
      x: () => this.switchTool(-1),
      c: () => this.carry(),
      b: () => this.bringBoundary(),
      n: () => this.advise(),
      f: () => this.fit(),
    }[key];
  }

  drawScene() {
    const { phases, tools, prediction, origin } = this.scene;
    this.phases.fill(phases);
    this.tools.fill(tools);
    this.setAnchor(this.anchor);
    this.predictButton.disabled = !prediction.length;
    this.saveButton.disabled = !origin || origin === "saved";
    const model = prediction.length ? [modelTrack(this)] : [];
    const presence = tools.map((_, tool) => toolTrack(this, tool));
    this.tracks.set([this.filmstrip, clickTrack(this), timelineTrack(this), ...model, ...presence]);
  }

  drawFrame() {
    const { phases, clicks, timeline, presence } = this.scene;
    const clicked = clicks.find(([index]) => index === this.index)?.[1];
    this.phases.press((phase) => phase === clicked);
    this.tools.press((tool) => runAt(presence[tool], this.index)[2] === 1);
    return phases[runAt(timeline, this.index)[2]]?.name;
  }
}

export default { render: ({ model, el }) => void new TimelineEditor(model, el) };
