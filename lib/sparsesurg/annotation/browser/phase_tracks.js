// The tracks of the timeline editor: clicks, the timeline, the model's opinion, and each tool.

import { clamp, drag } from "./dom.js";

const ABSENT = "#d4d4d4";
export const ADVICE = {
  click: "A click here would help the model most.",
  check: "The model disagrees with this click. Press its digit again if it is right.",
  conflict: "The timeline contradicts this click. Correct one of them.",
};

export function runAt(runs, index) {
  return runs.find(([, end]) => end > index);
}

export function clickTrack({ tracks, scene: { clicks, advice, phases } }) {
  const draw = (context) => {
    for (const [index, phase] of clicks) {
      const x = tracks.x(index + 0.5);
      const pin = new Path2D(`M${x} 22 l-6 -8 v-10 h12 v10 z`);
      context.fillStyle = phases[phase].colour;
      context.fill(pin);
      context.stroke(pin);
    }
    context.textAlign = "center";
    context.font = "bold 17px system-ui, sans-serif";
    for (const [index, kind] of advice) {
      const asks = kind === "click";
      context.fillStyle = asks ? "#0072b2" : "#c00000";
      context.fillText(asks ? "?" : "!", tracks.x(index + 0.5) + (asks ? 0 : 11), 13);
    }
  };
  const hover = (event) => {
    const under = (marks) => marks.find(([index]) => index === tracks.indexOf(event))?.[1];
    return {
      title: [phases[under(clicks)]?.name, ADVICE[under(advice)]].filter(Boolean).join(". "),
    };
  };
  return { label: "clicks", height: 24, draw, hover };
}

// Dragging a boundary shows the frame under it, and snaps to where the cursor was.
export function timelineTrack(editor) {
  const { tracks, scene } = editor;
  const boundaries = scene.timeline.slice(1).map(([start]) => start);
  const gripAt = (event) => tracks.near(boundaries, tracks.positionOf(event));
  let runs = scene.timeline;
  const draw = (context) => {
    drawPhases(tracks, context, runs, scene.phases);
    context.fillStyle = "#222";
    for (const [start] of runs.slice(1)) context.fillRect(tracks.x(start) - 1, 0, 2, 26);
  };
  const press = (down) => {
    const start = gripAt(down);
    if (start === undefined) return false;
    const [after, cursor] = [boundaries.indexOf(start) + 1, editor.index];
    runs = structuredClone(scene.timeline);
    tracks.seek(start);
    const move = (event, moved) => {
      if (!moved) return;
      const position = start + tracks.positionOf(event) - tracks.positionOf(down);
      const snapped =
        tracks.near(cursor === start ? [] : [cursor], position) ??
        tracks.quickIndex(Math.round(position));
      runs[after - 1][1] = runs[after][0] = clamp(snapped, runs[after - 1][0], runs[after][1]);
      tracks.seek(runs[after][0]);
      tracks.draw();
    };
    const release = () => {
      const to = runs[after][0];
      if (to !== start) editor.change("drag", { start, to, seen: scene.versions });
    };
    drag(down, { move, release });
    return true;
  };
  const hover = (event) => ({
    cursor: gripAt(event) === undefined ? "" : "ew-resize",
    title: scene.phases[runAt(runs, tracks.indexOf(event))[2]]?.name,
  });
  return {
    label: scene.origin ? `timeline (${scene.origin})` : "timeline",
    height: 26,
    draw,
    press,
    hover,
  };
}

// The prediction, whitened from the top as far as the model is unsure.
export function modelTrack({ tracks, scene: { prediction, doubt, phases } }) {
  const draw = (context) => {
    drawPhases(
      tracks,
      context,
      prediction,
      phases.map(({ colour }) => ({ colour })),
    );
    context.fillStyle = "#ffffffcc";
    for (const [start, end, tenths] of doubt) {
      context.fillRect(tracks.x(start), 0, (end - start) * tracks.scale, 1.6 * tenths);
    }
  };
  return { label: "model", height: 16, draw };
}

// Dragging marks the tool in view; with Shift, out of view; with Alt, no tool as marked at all.
export function toolTrack(editor, tool) {
  const { tracks, scene } = editor;
  const colours = [ABSENT, scene.tools[tool].colour];
  let dragged = null;
  const draw = (context) => {
    for (const [start, end, value] of scene.presence[tool]) {
      if (value >= 0) tracks.block(context, start, end, colours[value]);
    }
    if (dragged)
      tracks.block(context, dragged.start, dragged.end, colours[dragged.value] ?? "white");
  };
  const press = (down) => {
    const first = tracks.indexOf(down);
    const value = down.altKey ? -1 : Number(!down.shiftKey);
    tracks.seek(first);
    const move = (event, moved) => {
      if (!moved) return;
      const last = tracks.indexOf(event);
      dragged = { start: Math.min(first, last), end: Math.max(first, last) + 1, value };
      tracks.seek(last);
      tracks.draw();
    };
    drag(down, { move, release: () => dragged && editor.change("range", { tool, ...dragged }) });
    return true;
  };
  const hover = () => ({
    cursor: "text",
    title: "Drag where it is in view; with Shift, where it is not",
  });
  return { label: scene.tools[tool].name, height: 13, draw, press, hover };
}

function drawPhases(tracks, context, runs, phases) {
  for (const [start, end, phase] of runs) {
    if (phase >= 0) tracks.block(context, start, end, phases[phase].colour, phases[phase].name);
  }
}
