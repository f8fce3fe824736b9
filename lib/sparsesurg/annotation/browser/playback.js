// Playing: pictures are fetched a little ahead, and shown by the clock. If they are late, it waits.

import { bitmap } from "./dom.js";

export const SPEEDS = [0.25, 0.5, 1, 2, 4, 8, 16];
const BUFFERED = 12; // pictures
const LONGEST_GAP = 1; // seconds of video that a picture is held for, where frames are missing
const MOST_LAG = 0.6; // seconds spent waiting, after which fast play shows only key frames

export class Playback {
  // `fetch` asks for the pictures after an index. `show` gets each, and `onEnd` any error.
  constructor({ times, index, speed, fetch, show, onEnd }) {
    Object.assign(this, { speed, fetch, show, onEnd, fetched: index, buffer: [], lag: 0 });
    this.due = new Float64Array(times.length);
    for (let i = 1; i < times.length; i++) {
      this.due[i] = this.due[i - 1] + Math.min(times[i] - times[i - 1], LONGEST_GAP);
    }
    this.time = this.due[index];
    this.tick(performance.now());
  }

  stop() {
    cancelAnimationFrame(this.animation);
  }

  async refill() {
    this.fetching = true;
    const skim = this.speed >= 4 && this.lag > MOST_LAG;
    const { indexes = [], buffers, error } = await this.fetch(this.fetched, this.speed, skim);
    for (const [n, index] of indexes.entries()) {
      const [picture, overlay] = await Promise.all(buffers.slice(2 * n, 2 * n + 2).map(bitmap));
      this.buffer.push({ index, picture, overlay });
      this.fetched = index;
    }
    Object.assign(this, { fetching: false, finished: !indexes.length, error });
  }

  tick(now) {
    const elapsed = Math.min(0.25, Math.max(0, now - (this.lastTick ?? now)) / 1000);
    this.lastTick = now;
    if (this.finished && !this.buffer.length) return this.onEnd(this.error);
    if (!this.finished && !this.fetching && this.buffer.length < BUFFERED) this.refill();
    if (this.buffer.length) this.time += elapsed * this.speed;
    else this.lag += elapsed;
    const later = this.buffer.findIndex(({ index }) => this.due[index] > this.time);
    const ready = this.buffer.splice(0, later < 0 ? Infinity : later);
    if (ready.length) this.show(ready.pop());
    ready.forEach(({ picture }) => picture.close());
    this.animation = requestAnimationFrame((time) => this.tick(time));
  }
}
