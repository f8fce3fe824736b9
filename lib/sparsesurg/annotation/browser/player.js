// A video on show. The cursor lives here, not in the kernel, and what the person asks for is done
// in order, each thing once its frame has been shown.
//
// An editor adds drawScene(), drawFrame(), marks(), editingKey(key, event) and catchUp().

import { bitmap, clamp, clock, neighbour } from "./dom.js";
import { Filmstrip } from "./filmstrip.js";
import { Kernel } from "./kernel.js";
import { layOut } from "./layout.js";
import { VideoList } from "./lists.js";
import { Playback, SPEEDS } from "./playback.js";
import { Screen } from "./screen.js";
import { Tracks } from "./tracks.js";

export class Player {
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
      onSilence: (warning) => this.alert.replaceChildren(...(warning ? [warning] : [])),
    });
    Object.assign(this, layOut(this, help));
    el.append(this.root);
    this.act(async () => {
      const { names } = await this.kernel.ask("list");
      if (!names) return;
      this.list.fill(names);
      await this.open(0);
      this.survey();
    });
  }

  say(text, tone = "") {
    Object.assign(this.status, { textContent: text, className: tone });
  }

  toggleHelp() {
    this.help.hidden = !this.help.hidden;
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
    return { item: this.item, index: this.index };
  }

  ask(command, details, onPartial) {
    return this.kernel.ask(command, { ...this.place, ...details }, onPartial);
  }

  // ---- Showing

  survey() {
    this.kernel.ask("survey", {}, ({ item, summary }) => this.list.update(item, summary));
  }

  refresh() {
    this.outdated = true;
    this.work();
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
    const [times, frames, keyframes] = await Promise.all(
      buffers.map(async (bytes) => new Float64Array(await new Blob([bytes]).arrayBuffer())),
    );
    this.video = { times, frames, steps };
    const fetch = (spans) => this.kernel.ask("thumbnails", { item, spans });
    this.filmstrip = new Filmstrip(this.tracks, fetch);
    this.tracks.open(times, keyframes);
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
    this.say("");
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
        if (!this.root.offsetParent) this.go(index); // nobody can see it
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

  leave() {} // finish whatever belongs to the frame on show

  snaps() {
    return this.marks();
  }
}
