"use strict";
// Only one sequence is ever drawn, and a keystroke stores only the images that it changed.
// Names reach the page through textContent alone, so they stay text.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const frames = data.sequences.flatMap((sequence) => sequence.frames);
const byKey = new Map(frames.map((frame) => [frame.key, frame]));
const PREFIX = "ct1", UNDO = "ct1undo" + location.pathname, STRIP = 10, LISTED = 9, UNDO_STEPS = 200;
const view = { list: data.sequences, sequence: 0, frame: 0, boxes: true, zoom: false, adding: false, choice: 0 };
const quick = [];
let steps = [];

// A frame has the model's `labels`, those `applied` by a run, and an `edit` made in this browser.
const reviewed = (frame) => frame.edit?.labels ?? frame.applied;
const shown = (frame) => reviewed(frame) ?? frame.labels;
const same = (a, b) => JSON.stringify(a ?? null) === JSON.stringify(b ?? null);
const keyOf = (label) => label.normalize("NFC").replaceAll("_", " ").toLowerCase().trim().replace(/\s+/g, " ");
const sequence = () => view.list[view.sequence];
const current = () => sequence().frames[view.frame];
const stripStart = () => view.frame - (view.frame % STRIP);
const inStrip = () => sequence().frames.slice(stripStart(), stripStart() + STRIP);
const isOpen = (one) => one.frames.some((frame) => !reviewed(frame));
const number = (value) => value.toLocaleString("en");
const percent = (value) => `${Math.round(100 * value)}%`;

// Progress

function inStorage(action) {
  try {
    action();
  } catch {
    $("alert").textContent = "This browser cannot keep your progress. Save the corrections before you close the page.";
    $("alert").hidden = false;
  }
}

function setEdit(frame, edit) {
  frame.edit = edit;
  inStorage(() => edit
    ? localStorage.setItem(PREFIX + frame.key, JSON.stringify([edit.labels, +edit.saved, edit.over ?? 0, edit.revision]))
    : localStorage.removeItem(PREFIX + frame.key));
}

function recall(frame) {
  const [labels, saved, over, revision] = JSON.parse(localStorage.getItem(PREFIX + frame.key)) ?? [];
  frame.edit = labels && { labels, saved: !!saved, over: over || undefined, revision };
}

function restore() {
  for (const frame of frames) {
    recall(frame);
    const { edit, applied } = frame;
    // Once an edit is saved, what a later run applied is the newer word.
    if (edit?.saved && applied && (same(applied, edit.labels) || !same(applied, edit.over))) setEdit(frame, undefined);
  }
  steps = (JSON.parse(sessionStorage.getItem(UNDO)) ?? []).filter((step) => step.every(([key]) => byKey.has(key)));
}

function keepSteps() {
  steps = steps.slice(-UNDO_STEPS);
  inStorage(() => sessionStorage.setItem(UNDO, JSON.stringify(steps)));
}

// Reviewing

// Each edit of an image has a higher revision, so that an old file cannot overrule a newer one.
const revisionOf = (frame) => Math.max(frame.edit?.revision ?? 0, (frame.revision ?? 0) + !!frame.edit);
const editOf = (frame, labels) => ({ labels, saved: false, over: frame.applied, revision: revisionOf(frame) + 1 });

function relabel(targets, labelsOf) {
  steps.push(targets.map((frame) => [frame.key, reviewed(frame) ?? null]));
  for (const frame of targets) setEdit(frame, editOf(frame, labelsOf(frame)));
  keepSteps();
}

function give(label, toSequence) {
  const targets = toSequence ? sequence().frames : [current()];
  const vague = [data.empty, data.unknown, "animal"];
  const adds = view.adding && !vague.includes(label);
  relabel(targets, (frame) => [...new Set([...(adds ? shown(frame).filter((one) => !vague.includes(one)) : []), label])]);
  if (!data.labels.includes(label)) data.labels.push(label);
  say(`${toSequence ? "The sequence" : targets[0].file}: ${shown(current()).join(" + ")}`);
  stopTyping();
  if (!toSequence && view.frame + 1 < sequence().frames.length) view.frame += 1;
  else if (!isOpen(sequence())) nextOpen();
}

function accept() {
  // Of a long sequence, only the images in the strip have been seen.
  const open = inStrip().filter((frame) => !reviewed(frame));
  if (open.length) relabel(open, shown);
  say("Accepted.");
  nextOpen(view.sequence);
}

function undo() {
  const step = steps.pop();
  if (!step) return;
  for (const [key, labels] of step) {
    const frame = byKey.get(key);
    setEdit(frame, labels ? editOf(frame, labels) : undefined);
  }
  keepSteps();
  const frame = byKey.get(step[0][0]), holds = (one) => one.frames.includes(frame);
  if (!view.list.some(holds)) filter("");
  go(view.list.findIndex(holds));
  view.frame = sequence().frames.indexOf(frame);
  say("Undone.");
}

function go(position) {
  view.sequence = Math.max(0, Math.min(view.list.length - 1, position));
  view.frame = 0;
}

function nextOpen(from = view.sequence + 1) {
  for (let i = 0; i < view.list.length; i++) {
    const position = (from + i) % view.list.length;
    if (!isOpen(view.list[position])) continue;
    go(position);
    view.frame = sequence().frames.findIndex((frame) => !reviewed(frame));
    return;
  }
  say("Every sequence shown is reviewed. Save the corrections.");
}

function step(by) {
  const position = view.frame + by;
  if (sequence().frames[position]) view.frame = position;
  else if (view.list[view.sequence + by]) {
    go(view.sequence + by);
    if (by < 0) view.frame = sequence().frames.length - 1;
  }
}

function filter(label) {
  const has = (frame) => frame.labels.includes(label) || shown(frame).includes(label);
  const list = label ? data.sequences.filter((one) => one.frames.some(has)) : data.sequences;
  if (list.length) view.list = list;
  $("filter").value = label;
  go(0);
  nextOpen(0);
}

// Saving

function cell(text) {
  // An apostrophe keeps a spreadsheet from running the text. The reader takes it off again.
  const guarded = /^[=+\-@]/.test(text.trimStart().normalize("NFKC")) ? `'${text.trimStart()}` : text;
  return `"${guarded.replaceAll('"', '""')}"`;
}

function save() {
  const taxa = new Map(data.taxa);
  const rowsOf = (frame) => reviewed(frame).map((label) => [
    frame.file, label, taxa.get(label), frame.counts?.[frame.applied.indexOf(label)], revisionOf(frame), frame.fingerprint,
  ]);
  const answers = [...frames.filter(reviewed).flatMap(rowsOf), ...data.elsewhere];
  if (!answers.length) return say("Nothing is reviewed yet.");
  answers.sort(([a], [b]) => (a > b) - (a < b));
  const rows = [data.fields, ...answers].map((row) => `${row.map((value) => cell(`${value ?? ""}`))}\r\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff" + rows.join("")], { type: "text/csv" }));
  element("a", { href, download: data.saveAs }).click();
  for (const frame of frames) if (frame.edit?.saved === false) setEdit(frame, { ...frame.edit, saved: true });
  say(`${data.saveAs} is in your downloads, perhaps with a number added. Run the command again with --corrections and that file.`);
}

// Drawing

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function say(text) {
  $("status").textContent = text;
}

const linkOf = (frame) => frame.link ?? data.images + frame.file.split("/").map(encodeURIComponent).join("/");
const pictureOf = (frame) => frame.still ?? linkOf(frame);
const isTyping = () => document.activeElement === $("typed");

function choices() {
  const text = $("typed").value.trim(), key = keyOf(text);
  if (!text) return [...quick.map((label, i) => [label, `${i + 1}`]), [data.empty, "E"], [data.unknown, "U"]];
  const place = (label) => (keyOf(label) === key ? -1 : keyOf(label).indexOf(key));
  const known = data.labels.filter((label) => keyOf(label).includes(key)).sort((a, b) => place(a) - place(b));
  const listed = known.slice(0, LISTED).map((label) => [label, ""]);
  return known.some((label) => keyOf(label) === key) ? listed : [...listed, [text, "new"]];
}

function drawChoices() {
  $("typed").placeholder = view.adding ? "Type the second species" : "Press L to type any label";
  $("choices").replaceChildren(...choices().map(([label, key], i) => {
    const className = isTyping() && $("typed").value.trim() && i === view.choice ? "current" : "";
    const button = element("button", { className }, element("span", {}, label), key && element("kbd", {}, key));
    button.onclick = act((event) => give(label, event.shiftKey));
    return button;
  }));
}

function drawPicture(frame) {
  if ($("picture").getAttribute("src") !== pictureOf(frame)) $("picture").src = pictureOf(frame);
  const boxes = frame.boxes ?? [];
  $("boxes").replaceChildren(...(view.boxes ? boxes : []).map(([x, y, width, height, confidence, category]) => {
    const box = element("div", {}, element("span", {}, `${data.categories[category]} ${percent(confidence)}`));
    box.style.cssText = `left:${100 * x}%;top:${100 * y}%;width:${100 * width}%;height:${100 * height}%`;
    return box;
  }));
  const [x, y, width, height] = (view.zoom && boxes[0]) || [0, 0, 1, 1];
  const zoom = Math.max(1, Math.min(8, 0.8 / Math.max(width, height)));
  const shift = (start, side) => `${100 * Math.max((1 - zoom) / 2, Math.min((zoom - 1) / 2, zoom * (0.5 - start - side / 2)))}%`;
  $("frame").style.setProperty("--zoom", zoom);
  $("frame").style.transform = `translate(${shift(x, width)}, ${shift(y, height)}) scale(${zoom})`;
}

function drawStrip() {
  const start = stripStart();
  $("strip").replaceChildren(...inStrip().map((frame, i) => {
    const className = `${frame === current() ? "current" : ""} ${reviewed(frame) ? "reviewed" : ""}`;
    const text = (reviewed(frame) ? "✓ " : "") + shown(frame).join(" + ");
    const picture = element("img", { src: pictureOf(frame), alt: "", decoding: "async" });
    return element("button", { className, onclick: act(() => (view.frame = start + i)) }, picture, element("span", {}, text));
  }));
  const next = view.list[view.sequence + 1];
  if (next) new Image().src = pictureOf(next.frames[0]);
}

function draw() {
  const frame = current();
  let done = 0, changed = 0, unsaved = 0;
  for (const one of frames) {
    const labels = reviewed(one);
    if (!labels) continue;
    done += 1;
    changed += labels.length !== one.labels.length || labels.some((label) => !one.labels.includes(label));
    unsaved += one.edit?.saved === false;
  }
  Object.assign($("bar"), { max: frames.length, value: done });
  $("progress").textContent = `${number(done)} of ${number(frames.length)} reviewed, ${number(changed)} changed`
    + (unsaved ? `, ${number(unsaved)} not yet saved` : "");
  $("save").className = unsaved ? "due" : "";
  $("undo").disabled = !steps.length;
  $("sequence").textContent = `${sequence().station} · sequence ${number(view.sequence + 1)} of ${number(view.list.length)},`
    + ` least sure first · image ${number(view.frame + 1)} of ${number(sequence().frames.length)}`;
  Object.assign($("file"), { textContent: frame.file, href: linkOf(frame), title: "Open the file" });
  $("time").textContent = frame.time || "no time";
  $("verdict").className = reviewed(frame) ? "reviewed" : "";
  $("label").textContent = shown(frame).join(" + ");
  $("model").textContent = `${reviewed(frame) ? "Reviewed. " : ""}The model says ${frame.labels.join(" + ")}`
    + (frame.labels[0] === data.unknown ? "." : ` (${percent(frame.confidence)}).`)
    + (frame.best?.[1] >= 0.01 ? ` Its best guess is ${frame.best[0]} (${percent(frame.best[1])}).` : "");
  drawPicture(frame);
  drawStrip();
  drawChoices();
}

// The keyboard and the mouse

function act(action) {
  return (event) => {
    action(event);
    draw();
  };
}

function startTyping(adding) {
  view.adding = adding;
  $("typed").focus();
}

function stopTyping() {
  Object.assign(view, { adding: false, choice: 0 });
  $("typed").value = "";
  $("typed").blur();
}

const MOVES = {
  arrowleft: () => step(-1),
  arrowright: () => step(1),
  arrowup: () => go(view.sequence - 1),
  arrowdown: () => go(view.sequence + 1),
  home: () => go(0),
  end: () => go(Infinity),
};
const KEYS = {
  ...MOVES,
  enter: accept,
  n: () => nextOpen(),
  e: (event) => give(data.empty, event.shiftKey),
  u: (event) => give(data.unknown, event.shiftKey),
  l: () => startTyping(false),
  a: () => startTyping(true),
  b: () => (view.boxes = !view.boxes),
  f: () => (view.zoom = !view.zoom),
  z: undo,
  s: save,
};
const TYPING_KEYS = {
  enter: (event) => $("typed").value.trim() && give(choices()[view.choice][0], event.shiftKey),
  escape: stopTyping,
  arrowup: () => (view.choice = Math.max(0, view.choice - 1)),
  arrowdown: () => (view.choice = Math.min(choices().length - 1, view.choice + 1)),
};

function actionOf(event) {
  // A keyboard with another alphabet goes by the keys' places.
  const key = /^[ -~]+$/.test(event.key) ? event.key.toLowerCase() : event.code.replace("Key", "").toLowerCase();
  if (event.isComposing || event.altKey || event.target === $("filter")) return undefined;
  if (isTyping()) return TYPING_KEYS[key];
  if (event.ctrlKey || event.metaKey) return { z: undo, s: save }[key];
  if (key === "enter" && event.target.closest("button, a")) return undefined;
  // A key that is held down must not label images unseen.
  if (event.repeat) return MOVES[key];
  const label = quick[event.code.match(/^(?:Digit|Numpad)(\d)$/)?.[1] - 1];
  return label ? () => give(label, event.shiftKey) : KEYS[key];
}

function startPage() {
  inStorage(restore);
  quick.push(...data.labels.filter((label) => ![data.empty, data.unknown, ...data.higher].includes(label)));
  const used = new Set(frames.flatMap((frame) => [...frame.labels, ...shown(frame)]));
  data.labels = [...new Set([...data.labels, ...used, data.empty, data.unknown])];
  quick.push(...data.labels.filter((label) => ![...quick, data.empty, data.unknown, ...data.higher].includes(label)));
  quick.splice(LISTED);
  $("filter").append(...[...used].sort().map((label) => element("option", { value: label }, label)));
  $("filter").onchange = act(() => {
    filter($("filter").value);
    $("filter").blur();
  });
  Object.entries({ accept, undo, save }).forEach(([id, action]) => ($(id).onclick = act(action)));
  $("typed").oninput = () => {
    view.choice = 0;
    drawChoices();
  };
  $("picture").onload = $("picture").onerror = ({ target, type }) => {
    $("missing").hidden = type === "load";
    $("frame").hidden = type !== "load";
    if (type === "load") $("frame").style.setProperty("--shape", target.naturalWidth / target.naturalHeight);
  };
  // A click leaves the focus where it was, so that Enter goes on accepting.
  addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault());
  $("file").onclick = () => $("file").blur();
  addEventListener("keydown", (event) => {
    const action = actionOf(event);
    if (!action) return;
    event.preventDefault();
    act(action)(event);
  });
  addEventListener("storage", ({ key }) => {
    const frame = byKey.get(key?.slice(PREFIX.length));
    if (!frame) return;
    recall(frame);
    cancelAnimationFrame(view.redraw);
    view.redraw = requestAnimationFrame(draw);
  });
  nextOpen(0);
  draw();
}

// Chromium at times gives a local file an empty localStorage, if it asks before loading has ended.
addEventListener("load", () => setTimeout(startPage));
