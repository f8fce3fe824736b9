// Active time: it counts from one input to the next, while the editor has the keyboard.

const IDLE = 30; // seconds without input after which it stops

export class Stopwatch {
  seconds = 0;
  lastInput = -Infinity;

  constructor(root) {
    const count = () => {
      const now = root.contains(document.activeElement) ? performance.now() / 1000 : -Infinity;
      if (now - this.lastInput < IDLE && now > this.lastInput) this.seconds += now - this.lastInput;
      this.lastInput = now;
    };
    for (const kind of ["pointerdown", "pointermove", "keydown"])
      root.addEventListener(kind, count, true);
  }

  // The seconds since this was last called.
  take() {
    const { seconds } = this;
    this.seconds = 0;
    return seconds;
  }
}
