// A case's page. `position` counts the frames shown, which are the pictures of the small video.
const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const data = JSON.parse(byId("case").textContent);
const video = document.querySelector("video");
const canvas = document.querySelector("canvas");
const last = data.frames.length - 1;
const SPEEDS = [0.25, 1, 2, 4, 8, 16, 32, 64, 128];
const TRAIL = 2; // seconds of a track
let position = 0;

const on = (id) => byId(id)?.checked ?? false;
const ribbonIndex = () => document.querySelector("[name=ribbon]:checked")?.value;
const ribbon = () => data.ribbons[ribbonIndex()];
const layer = () => (on("masks") ? data.layers[byId("layer").selectedIndex] : undefined);
const within = (stretches, at) => stretches.some(([start, end]) => start <= at && at < end);
const latest = (values, value) => Math.max(0, values.findLastIndex((v) => v <= value));
const labelOf = (timeline) => timeline.labels[latest(timeline.starts, position)];

function clock(seconds) {
  const stamp = new Date(Math.round(seconds * 10) * 100).toISOString(); // …T01:02:03.400Z
  return stamp.slice(seconds < 3600 ? 14 : 12, 21);
}

function trace(pen, polygons) {
  pen.beginPath();
  for (const steps of polygons) {
    let [x, y] = [steps[0] + 0.5, steps[1] + 0.5];
    pen.moveTo(x, y);
    for (let i = 2; i < steps.length; i += 2) pen.lineTo((x += steps[i]), (y += steps[i + 1]));
    pen.closePath();
  }
}

function drawMasks(pen, at) {
  for (const [id, polygons] of Object.entries(layer()?.shapes[at] ?? {})) {
    const { colour, tissue } = data.classes[id];
    trace(pen, polygons);
    Object.assign(pen, { fillStyle: colour, strokeStyle: colour, globalAlpha: tissue ? 0.25 : 0.55 });
    pen.fill("evenodd");
    pen.globalAlpha = 1;
    pen.stroke();
  }
  for (const [id, polygons] of Object.entries((on("truth") && data.annotated[at]) || {})) {
    const { colour, tissue } = data.classes[id];
    trace(pen, polygons);
    pen.setLineDash(tissue ? [pen.lineWidth, 3 * pen.lineWidth] : []);
    pen.strokeStyle = tissue ? colour : "white";
    pen.stroke();
  }
  pen.setLineDash([]);
}

function drawTracks(pen, at) {
  const em = data.size[1] / 40;
  pen.font = `600 ${em}px system-ui, sans-serif`;
  for (const [track, tool, x, y] of data.tips[at] ?? []) {
    const [name, colour] = data.tools[tool];
    pen.beginPath();
    for (let before = at; data.times[at] - data.times[before] <= TRAIL; before--) {
      const tip = data.tips[before]?.find(([other]) => other === track);
      if (tip) pen.lineTo(tip[2], tip[3]);
    }
    Object.assign(pen, { strokeStyle: colour, fillStyle: colour });
    pen.stroke();
    pen.beginPath();
    pen.arc(x, y, em / 3, 0, 2 * Math.PI);
    pen.fill();
    Object.assign(pen, { strokeStyle: "black", fillStyle: "white" });
    pen.strokeText(name, x + em / 2, y - em / 2);
    pen.fillText(name, x + em / 2, y - em / 2);
  }
}

function draw() {
  const scale = (devicePixelRatio * canvas.clientWidth) / data.size[1];
  [canvas.height, canvas.width] = data.size.map((side) => Math.round(side * scale));
  const pen = canvas.getContext("2d");
  pen.scale(scale, scale);
  Object.assign(pen, { lineWidth: (1.5 * devicePixelRatio) / scale, lineJoin: "round" });
  drawMasks(pen, position);
  if (on("tracks")) drawTracks(pen, position);
}

function show() {
  const [start, end] = data.span;
  const write = (id, words) => byId(id) && (byId(id).textContent = words);
  const truth = data.truth[ribbon()?.kind ?? Object.keys(data.truth)[0]];
  byId("cursor").style.setProperty("--at", (data.times[position] - start) / (end - start));
  byId("key").hidden = !data.keys.includes(position);
  write("clock", clock(data.times[position]));
  write("frame", data.frames[position]);
  write("annotated", (truth && labelOf(truth)) || "–");
  if (ribbon()) {
    write("label", labelOf(ribbon()));
    write("confidence", `${ribbon().confidence[position]}% sure`);
  }
  if (video) {
    byId("withheld").hidden = !within(data.withheld, position);
    if (!video.seeking) draw();
  }
}

function seek(wanted, reason = "") {
  position = Math.min(Math.max(wanted, 0), last);
  byId("status").textContent = reason;
  // The middle of a picture's turn, so that no browser's rounding can land on its neighbour.
  if (video) video.currentTime = (position + 0.5) / data.rate;
  show();
}

const seekTime = (seconds) => seek(latest(data.times, seconds + 1e-3));

// Go to the nearest of some [position, reason] in a direction, and start again after the last.
function jump(stops, direction, none) {
  const distance = ([at]) => (direction * (at - position) + last) % (last + 1);
  video?.pause();
  if (stops.length) seek(...stops.sort((a, b) => distance(a) - distance(b))[0]);
  else byId("status").textContent = none;
}

function nextTrouble(direction) {
  const errors = on("truth") ? (ribbon()?.errors ?? []) : [];
  const doubts = (ribbon()?.doubts ?? []).filter(([start]) => !within(errors, start));
  const poorMasks = on("truth") ? (layer()?.errors ?? []) : [];
  const stops = [
    ...errors.map(([start]) => [start, "Error: the model and the annotation differ."]),
    ...doubts.map(([start]) => [start, "Doubt: the model is unsure."]),
    ...poorMasks.map((at) => [at, "Error: the tools' masks overlap the annotation by under half."]),
  ];
  jump(stops, direction, "No error and no doubt.");
}

function switched() {
  document.body.classList.toggle("no-truth", !on("truth"));
  for (const row of all("[data-ribbon]")) row.hidden = row.dataset.ribbon !== ribbonIndex();
  show();
}

function step(count) {
  video?.pause();
  seek(position + count);
}

function playOrPause() {
  if (!video.paused) return step(0);
  if (position === last) seek(0);
  video.play().catch(() => {}); // a pause may come before it has started
}

function setUpVideo() {
  const gaps = data.times.slice(1).map((time, i) => time - data.times[i]);
  const gap = gaps.sort((a, b) => a - b)[gaps.length >> 1] || 1;
  for (const speed of SPEEDS) {
    const playbackRate = speed / (gap * data.rate);
    if (playbackRate < 1 / 16 || playbackRate > 8) continue; // what every browser takes
    const comfortable = speed <= 1 || speed / gap <= 5.5; // pictures a second
    byId("speed").add(new Option(`${speed}×`, playbackRate, false, comfortable));
  }
  byId("speed").onchange = () => (video.playbackRate = byId("speed").value || 1);
  byId("speed").onchange();
  const follow = (_, { mediaTime }) => {
    if (!video.paused && !video.seeking) {
      // Firefox gives the time that was sought, and the others that at which the picture starts.
      position = Math.min(Math.floor(mediaTime * data.rate + 0.01), last);
      show();
    }
    video.requestVideoFrameCallback(follow);
  };
  video.requestVideoFrameCallback(follow);
  video.onseeked = onresize = show;
  video.onplay = video.onpause = () => (byId("play").textContent = video.paused ? "Play" : "Pause");
  video.onended = () => seek(last);
  video.onerror = () => (byId("unplayable").hidden = !video.error);
  video.onerror();
  byId("play").onclick = canvas.onclick = playOrPause;
  document.querySelector(".screen").style.setProperty("--shape", data.size[1] / data.size[0]);
}

for (const strip of all(".seek")) {
  const follow = ({ clientX }) => {
    const { left, width } = strip.getBoundingClientRect();
    seekTime(data.span[0] + ((clientX - left) / width) * (data.span[1] - data.span[0]));
  };
  strip.onpointerdown = (event) => {
    if (event.target.dataset.time) return seekTime(Number(event.target.dataset.time));
    strip.setPointerCapture(event.pointerId);
    follow(event);
  };
  strip.onpointermove = (event) => strip.hasPointerCapture(event.pointerId) && follow(event);
}

const KEYS = {
  " ": () => video && playOrPause(),
  arrowleft: (shift) => step(shift ? -10 : -1),
  arrowright: (shift) => step(shift ? 10 : 1),
  n: (shift) => nextTrouble(shift ? -1 : 1),
  k: (shift) => jump(data.keys.map((at) => [at]), shift ? -1 : 1, "No key frame."),
  m: () => byId("masks")?.click(),
  t: () => byId("tracks")?.click(),
  a: () => byId("truth")?.click(),
};
onkeydown = (event) => {
  const action = KEYS[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  document.activeElement.blur(); // or the space bar would press it too
  action(event.shiftKey);
};
byId("next").onclick = () => nextTrouble(1);
document.addEventListener("change", switched);
onhashchange = () => seekTime(Number(new URLSearchParams(location.hash.slice(1)).get("t")) || 0);

if (video) setUpVideo();
switched();
onhashchange();
