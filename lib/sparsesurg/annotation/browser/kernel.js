// Requests to the kernel, and its replies. Several views may share a kernel, so each has a name.

const PATIENCE = 1500; // milliseconds of silence before a ping, and again before a warning

export class Kernel {
  // `onChange` hears of another view's edits; `onSilence`, when replies stop and start again.
  constructor(model, { onChange, onSilence }) {
    Object.assign(this, { model, onChange, onSilence, count: 0, open: new Map() });
    this.view = Math.random().toString(36).slice(2);
    model.on("msg:custom", (reply, buffers) => this.receive(reply, buffers));
    model.on("comm_live_update", () => this.lose());
    model.on("comm:close", () => this.lose());
  }

  // The last reply. Earlier ones go to `onPartial`. A failure is a reply with an `error`.
  ask(command, details = {}, onPartial = null) {
    if (this.lost) return Promise.resolve({ error: this.lost });
    return new Promise((resolve) => {
      this.open.set(++this.count, { resolve, onPartial });
      this.model.send({ ...details, do: command, view: this.view, id: this.count });
      this.alarm ??= setTimeout(() => this.ping(), PATIENCE);
    });
  }

  receive(reply, buffers) {
    if (reply.view !== this.view) return reply.changed && this.onChange(reply);
    const request = this.open.get(reply.id);
    if (reply.partial) request?.onPartial?.(reply);
    else this.open.delete(reply.id);
    clearTimeout(this.alarm);
    this.alarm = this.open.size ? setTimeout(() => this.ping(), PATIENCE) : null;
    this.onSilence("");
    if (!reply.partial) request?.resolve({ ...reply, buffers });
  }

  ping() {
    const warning = "The kernel isn't answering, so nothing is being saved.";
    this.ask("ping");
    this.alarm = setTimeout(() => this.onSilence(warning), PATIENCE);
  }

  lose() {
    const cure = this.model.restartHint ?? "Run the notebook's cells again.";
    this.lost = `The editor has stopped, so nothing more can be saved. ${cure}`;
    clearTimeout(this.alarm);
    this.open.forEach(({ resolve }) => resolve({ error: this.lost }));
    this.open.clear();
    this.onSilence(this.lost);
  }
}
