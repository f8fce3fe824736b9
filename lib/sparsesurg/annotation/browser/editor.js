// A player that changes things. Every command names the video, the frame and the version of the
// labels that its user saw, and nothing counts as saved until the kernel has answered it.

import { button } from "./dom.js";
import { PLAYER_HELP, handleKey } from "./keys.js";
import { ClassList } from "./lists.js";
import { Player } from "./player.js";

const NOTICE = 1000; // milliseconds that a person needs to notice a change

export class Editor extends Player {
  constructor(model, el, help) {
    super(model, el, [...help, ...PLAYER_HELP]);
    this.transport.append(
      button("Undo", "z", () => this.retrace("undo")),
      button("Redo", "⇧z", () => this.retrace("redo")),
      button("Keys", "?", () => this.toggleHelp()),
    );
    this.root.onkeydown = (event) => handleKey(this, event);
    this.root.onfocus = () => this.refresh();
    addEventListener("beforeunload", (event) => this.saving && event.preventDefault());
  }

  classList(options, ...actions) {
    const onAdd = (kind, text) => this.act(() => this.edit("name", { kind, text }));
    const list = new ClassList({ ...options, onAdd }, ...actions);
    this.side.append(list.node);
    return list;
  }

  get place() {
    const noticed = performance.now() > (this.replaced?.at ?? -Infinity) + NOTICE;
    const seen = noticed ? this.scene?.versions : this.replaced.versions;
    return { ...super.place, seen };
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
}
