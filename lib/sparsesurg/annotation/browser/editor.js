// What the editors share. The cursor lives here, not in the kernel: every command names the video,
// the frame and the version of the labels on show. Commands run in order, each once its frame is seen.

import { bitmap, button, clamp, clock, make, neighbour } from "./dom.js";
import { Filmstrip } from "./filmstrip.js";
import { Kernel } from "./kernel.js";
import { ClassList, VideoList } from "./lists.js";
import { Playback, SPEEDS } from "./playback.js";
import { Screen } from "./screen.js";
import { Tracks } from "./tracks.js";

const PLAYER_HELP = [
  ["Space", "play or pause; < and > change the speed"],
  ["← →", "one step, or ten with Shift; Home and End go to the ends"],
  [", .", "one frame of the source video"],
  ["PgUp PgDn", "the previous or next video"],
  ["wheel", "zoom the picture or the tracks; + and − also zoom the tracks, and Shift pans them"],
  ["z, Shift z", "undo, redo"],
];

const NOTICE = 1000; // milliseconds that a person needs to notice a change

export class Editor {
  item = 0;
  index = 0;
  video = null; // the open item's times, frame numbers and steps
  scene = null; // its labels, as they are shown
  pending = []; // what the person has asked for, in order

  constructor(model, el, help) {
    const hasFocus = () => this.root.contains(document.activeElement);
    const seek = (index) => this.move(() => index);
    this.screen = new Screen(hasFocus);
    this.tracks = new Tracks({ seek, snaps: () => (this.scene ? this.snaps() : []), hasFocus });
    this.list = new VideoList((item) => this.choose(() => item));
    this.kernel = new Kernel(model, {
      onChange: ({ item, summary }) => {
        if (summary && this.list.rows.length) this.list.update(item, summary);
        this.refresh();
      },
      onSilence: (warning) =>
        warning !== this.alert.textContent && (this.alert.textContent = warning),
    });
    this.build([...help, ...PLAYER_HELP]);
    el.append(this.root);
    this.act(async () => {
      const { names } = await this.kernel.ask("list");
      if (!names) return;
      this.list.fill(names);
      await this.open(0);
      this.survey();
    });
  }

  build(help) {
    this.playButton = button("Play", "Space", () => this.togglePlay());
    const speeds = SPEEDS.map((speed) => make("option", { selected: speed === 1 }, `${speed}×`));
    this.speed = make(
      "select",
      { ariaLabel: "speed", onchange: () => this.changeSpeed(0) },
      ...speeds,
    );
    this.readout = make("span", { className: "readout" });
    this.actions = make("span", { className: "bar" });
    const rows = help.flatMap(([keys, meaning]) => [
      make("kbd", {}, keys),
      make("span", {}, meaning),
    ]);
    this.help = make("div", { className: "help", hidden: true }, ...rows);
    this.screen.node.append(this.help);
    const transport = make("div", { className: "bar transport" }, this.playButton, this.speed);
    transport.append(
      this.readout,
      this.actions,
      button("Undo", "z", () => this.retrace("undo")),
    );
    transport.append(button("Redo", "⇧z", () => this.retrace("redo")));
    transport.append(button("Keys", "?", () => (this.help.hidden = !this.help.hidden)));
    this.side = make("aside");
    this.status = make("div", { role: "status" });
    this.progress = make("div", { className: "progress" });
    this.alert = make("div", { role: "alert" });
    const footer = make("footer", {}, this.status, this.progress);
    const parts = [
      this.list.node,
      this.screen.node,
      this.side,
      transport,
      this.tracks.node,
      footer,
    ];
    const layout = make("div", { className: "layout" }, ...parts);
    this.root = make("div", { className: "sparsesurg", tabIndex: 0 }, this.alert, layout);
    this.root.dataset.lmSuppressShortcuts = true; // or JupyterLab takes the keys
    this.root.dataset.jpSuppressContextMenu = true;
    this.root.onkeydown = (event) => this.keyed(event);
    this.root.onmousedown = (event) => {
      if (event.target.closest("select, input")) return;
      event.preventDefault(); // a button that kept the focus would take Space and Enter
      this.focus();
    };
    this.root.onchange = ({ target }) => target.type !== "text" && this.focus();
    this.root.onfocus = () => this.refresh();
    addEventListener("beforeunload", (event) => this.saving && event.preventDefault());
  }

  classList(options, ...actions) {
    const onAdd = (kind, text) => this.act(() => this.edit("name", { kind, text }));
    const list = new ClassList({ ...options, onAdd }, ...actions);
    this.side.append(list.node);
    return list;
  }

  focus() {
    this.root.focus({ preventScroll: true });
  }

  say(text, tone = "") {
    Object.assign(this.status, { textContent: text, className: tone });
  }

  // ---- Doing things in order

  act(action) {
    this.pending.push(action);
    this.work();
  }

  async work() {
    if (this.working) return;
    this.root.ariaBusy = this.working = true;
    try {
      while (this.unseen || this.pending.length || this.outdated) {
        if (this.unseen && !this.pending[0]?.isMove) await this.look();
        else if (this.pending.length) await this.actOn(this.pending.shift());
        else await this.catchUp();
      }
    } finally {
      this.root.ariaBusy = this.working = this.acting = false;
    }
  }

  async actOn(action) {
    this.acting = true;
    await action();
    this.acting = false;
  }

  get place() {
    const noticed = performance.now() > (this.replaced?.at ?? -Infinity) + NOTICE;
    const seen = noticed ? this.scene?.versions : this.replaced.versions;
    return { item: this.item, index: this.index, seen };
  }

  ask(command, details, onPartial) {
    return this.kernel.ask(command, { ...this.place, ...details }, onPartial);
  }

  // Change something. If that is refused, so is whatever was typed ahead, and the truth is shown.
  async edit(command, details) {
    this.say("Saving…", "waiting");
    this.saving = true;
    const reply = await this.ask(command, details);
    this.saving = false;
    if (reply.error) this.pending = [];
    if (reply.summary) this.list.update(reply.item, reply.summary);
    if (this.video) await this.loadScene();
    this.report(reply);
    return reply;
  }

  report({ error, warning, status = "" }) {
    if (error) this.say(`Not done. ${error}`, "failed");
    else this.say(warning ? `${status} ${warning}` : status, warning ? "warning" : "");
  }

  // Slow work goes on in the background, one job at a time.
  async startJob(command) {
    if (this.job) return this.say("Wait for the work in progress, or stop it.", "warning");
    const stop = button("Stop", "", () => this.kernel.ask("stop"));
    const show = ({ progress }) => this.progress.replaceChildren(progress, stop);
    show({ progress: "Starting…" });
    this.say("");
    const reply = await (this.job = this.ask(command, {}, show));
    this.job = null;
    this.progress.replaceChildren();
    this.report(reply);
    this.refresh();
    this.survey();
  }

  retrace(command) {
    this.act(async () => {
      const { error, item, index } = await this.edit(command);
      if (error) return;
      if (item !== this.item) await this.open(item, index);
      else this.go(index);
    });
  }

  // ---- Showing

  survey() {
    this.kernel.ask("survey", {}, ({ item, summary }) => this.list.update(item, summary));
  }

  refresh() {
    this.outdated = true;
    this.work();
  }

  // Show what others have changed. For a moment, commands still name the version that it replaces.
  async catchUp() {
    this.outdated = false;
    if (!this.video) return;
    const { seen } = this.place;
    await this.loadScene();
    if (!seen || JSON.stringify(seen) === JSON.stringify(this.scene?.versions)) return;
    this.replaced = { versions: seen, at: performance.now() };
  }

  async open(item, index = 0) {
    this.pause();
    Object.assign(this, { item, index, video: null, scene: null, unseen: false });
    this.list.select(item);
    this.screen.show(null, null, "Opening…");
    this.screen.fit();
    this.tracks.set([]);
    this.tracks.open([]);
    this.readout.textContent = "";
    const { steps, buffers, error } = await this.ask("open");
    if (error) return this.screen.show(null, null, error);
    const [times, frames] = await Promise.all(
      buffers.map(async (bytes) => new Float64Array(await new Blob([bytes]).arrayBuffer())),
    );
    this.video = { times, frames, steps };
    const fetch = (index, last) => this.kernel.ask("thumbnail", { item, index, last });
    this.filmstrip = new Filmstrip(this.tracks, fetch);
    this.tracks.open(times);
    this.go(index);
  }

  // Fetch the frame under the cursor, and show it together with its labels.
  async look() {
    const { index, stride } = this;
    this.unseen = false;
    const needsScene = !this.scene || this.sceneIsPerFrame;
    const [still, reply] = await Promise.all([
      this.ask("picture", { stride }),
      needsScene && this.ask("scene"),
    ]);
    const picture = still.error ? null : await bitmap(still.buffers[0]);
    const overlay = reply && (await this.overlayOf(reply));
    if (this.playback) return;
    this.shown = index;
    this.screen.show(picture, overlay || null, still.error);
    if (reply) this.takeScene(reply);
  }

  async loadScene() {
    const { index } = this;
    const reply = await this.ask("scene");
    const overlay = await this.overlayOf(reply);
    if (this.sceneIsPerFrame && index !== this.shown) return;
    this.screen.overlay = overlay ?? this.screen.overlay;
    this.takeScene(reply);
  }

  overlayOf({ buffers }) {
    return buffers?.length ? bitmap(buffers[0]) : null;
  }

  takeScene(reply) {
    if (reply.error) this.say(reply.error, "failed");
    else if (!this.scene && this.status.className === "failed") this.say("");
    Object.assign(this, { scene: reply.error ? null : reply, replaced: null });
    if (this.scene) this.drawScene();
    else this.tracks.set([this.filmstrip]);
    this.point();
    this.screen.draw();
  }

  point() {
    const { times, frames } = this.video;
    const caption = this.scene ? this.drawFrame() : "";
    const time = `${clock(times[this.index])} / ${clock(times.at(-1))}`;
    this.readout.textContent = [time, `frame ${frames[this.index]}`, caption]
      .filter(Boolean)
      .join(" · ");
    this.tracks.point(this.index);
  }

  // ---- Moving

  choose(itemOf) {
    this.leave();
    this.act(() => this.open(clamp(itemOf(), 0, this.list.rows.length - 1)));
  }

  // Moves don't wait for their pictures, unless a command is waiting before them.
  move(indexOf, stride = "") {
    this.leave();
    const go = () => this.video && this.go(indexOf() ?? this.index, stride);
    if (this.acting || this.pending.length) this.act(Object.assign(go, { isMove: true }));
    else go();
  }

  // `stride` tells the kernel which pictures to decode ahead.
  go(index, stride = "") {
    this.pause();
    Object.assign(this, {
      index: clamp(index, 0, this.video.times.length - 1),
      stride,
      unseen: true,
    });
    this.point();
    this.work();
  }

  afterSteps(count) {
    let index = this.index;
    for (let n = 0; n < Math.abs(count); n++)
      index = neighbour(this.video.steps, index, count) ?? index;
    return index;
  }

  togglePlay() {
    this.leave();
    this.act(() => this.video && (this.playback ? this.go(this.index) : this.play()));
  }

  play() {
    const { item, video } = this;
    this.playback = new Playback({
      times: video.times,
      index: this.index < video.times.length - 1 ? this.index : 0,
      speed: SPEEDS[this.speed.selectedIndex],
      fetch: (index, speed, skim) => this.kernel.ask("stream", { item, index, speed, skim }),
      show: ({ index, picture, overlay }) => {
        this.index = this.shown = index;
        this.screen.show(picture, overlay);
        this.point();
      },
      onEnd: (error) => {
        this.go(this.index);
        if (error) this.say(error, "failed");
      },
    });
    this.playButton.lastChild.data = this.playButton.ariaLabel = "Pause";
  }

  pause() {
    this.playback?.stop();
    this.playback = null;
    this.playButton.lastChild.data = this.playButton.ariaLabel = "Play";
  }

  changeSpeed(by) {
    this.speed.selectedIndex = clamp(this.speed.selectedIndex + by, 0, SPEEDS.length - 1);
    if (!this.playback) return;
    this.pause();
    this.play();
  }

  // ---- Keys

  keyed(event) {
    const typing = event.target.closest("input, select");
    if (typing && event.key === "Escape") this.focus();
    if (typing || event.altKey) return;
    if (event.target !== this.root && [" ", "Enter"].includes(event.key)) return; // on a button
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const history = { z: () => this.retrace(event.shiftKey ? "redo" : "undo") };
    const action =
      event.ctrlKey || event.metaKey
        ? { ...history, y: () => this.retrace("redo") }[key]
        : (this.editingKey(key, event) ?? history[key] ?? this.playerKey(key, event));
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    const repeatable = key.startsWith("Arrow") || ",.+=-[]".includes(key);
    if ((repeatable || !event.repeat) && !this.drawing) action();
  }

  playerKey(key, { shiftKey }) {
    const steps = shiftKey ? 10 : 1;
    const jump = (way) => () => neighbour(this.scene ? this.marks() : [], this.index, way);
    return {
      " ": () => this.togglePlay(),
      "<": () => this.changeSpeed(-1),
      ">": () => this.changeSpeed(1),
      ArrowLeft: () => this.move(() => this.afterSteps(-steps), "steps back"),
      ArrowRight: () => this.move(() => this.afterSteps(steps)),
      ",": () => this.move(() => this.index - 1, "frames back"),
      ".": () => this.move(() => this.index + 1, "frames"),
      ArrowUp: () => this.move(jump(-1)),
      ArrowDown: () => this.move(jump(1)),
      Home: () => this.move(() => 0),
      End: () => this.move(() => this.video.steps.at(-1)),
      PageUp: () => this.choose(() => this.item - 1),
      PageDown: () => this.choose(() => this.item + 1),
      "+": () => this.tracks.zoom(2),
      "=": () => this.tracks.zoom(2),
      "-": () => this.tracks.zoom(0.5),
      "?": () => (this.help.hidden = !this.help.hidden),
    }[key];
  }

  // ---- What each editor adds: drawScene(), drawFrame(), marks() and editingKey(key, event)

  leave() {} // finish whatever belongs to the frame on show

  snaps() {
    return this.marks();
  }
}
