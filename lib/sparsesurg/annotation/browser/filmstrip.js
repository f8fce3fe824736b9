// The track of thumbnails. Each stands for a power of two frames, so zooming finds most of them kept.

import { bitmap } from "./dom.js";

const HEIGHT = 40;
const BATCH = 8; // pictures in one request

export class Filmstrip {
  label = "";
  height = HEIGHT;

  // `fetch` asks for a picture from each [first, last] span of indexes.
  constructor(tracks, fetch) {
    Object.assign(this, { tracks, fetch, pictures: new Map() });
  }

  draw(context) {
    const { start, span, scale, times } = this.tracks;
    const frames = 2 ** Math.max(0, Math.ceil(Math.log2(HEIGHT / scale)));
    const missing = [];
    for (let first = start - (start % frames); first < start + span; first += frames) {
      const last = Math.min(first + frames, times.length) - 1;
      const picture = this.pictures.get(`${[first, last]}`);
      if (picture === undefined) missing.push([first, last]);
      if (!picture) continue;
      const width = (last + 1 - first) * scale - 1;
      const zoom = Math.max(width / picture.width, HEIGHT / picture.height);
      const part = [width / zoom, HEIGHT / zoom];
      const corner = [(picture.width - part[0]) / 2, (picture.height - part[1]) / 2];
      context.drawImage(picture, ...corner, ...part, this.tracks.x(first), 0, width, HEIGHT);
    }
    if (missing.length && !this.loading) this.load(missing.slice(0, BATCH));
  }

  async load(spans) {
    this.loading = true;
    const { buffers, error } = await this.fetch(spans);
    for (const [n, span] of spans.entries()) {
      this.pictures.set(`${span}`, error ? null : await bitmap(buffers[n]));
    }
    this.loading = false;
    this.tracks.draw();
  }
}
