// Small helpers for building the page. Strings always stay text.

export function make(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function button(label, key, onclick) {
  return make("button", { onclick, ariaLabel: label }, key ? make("kbd", {}, key) : "", label);
}

export function clock(seconds) {
  return new Date(1000 * seconds).toISOString().slice(seconds < 3600 ? 14 : 11, 19);
}

export function clamp(value, least, most) {
  return Math.max(least, Math.min(value, most));
}

export function bitmap(bytes) {
  return bytes.byteLength ? createImageBitmap(new Blob([bytes])) : null;
}

// A canvas's context, cleared, sharp on any display, and measured in CSS pixels.
export function blank(canvas) {
  const { clientWidth, clientHeight } = canvas;
  const [width, height] = [clientWidth, clientHeight].map((n) => Math.round(n * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, clientWidth, clientHeight);
  return context;
}

// Follow a pressed pointer. `moved` turns true once it is more than a tremor from where it began.
export function drag(down, { move, release }) {
  const node = down.currentTarget;
  const listening = new AbortController();
  const listen = (kind, act) => node.addEventListener(kind, act, { signal: listening.signal });
  let moved = false;
  node.setPointerCapture(down.pointerId);
  listen("pointermove", (event) => {
    moved ||= Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > 3;
    move?.(event, moved);
  });
  for (const kind of ["pointerup", "pointercancel"]) {
    listen(kind, () => {
      listening.abort();
      release?.(moved);
    });
  }
}

// The position of the keys 1 to 9 and 0, whatever Shift and the keyboard's layout make of them.
export function digitOf(event) {
  const match = event.code.match(/^(?:Digit|Numpad)(\d)$/);
  return match ? (Number(match[1]) + 9) % 10 : -1;
}

export function digitKey(position) {
  return position < 10 ? `${(position + 1) % 10}` : "";
}

// Of rising positions, the first after `index` or, with a negative direction, the last before it.
export function neighbour(positions, index, direction) {
  return direction > 0 ? positions.find((p) => p > index) : positions.findLast((p) => p < index);
}
