"use strict";

const POLL_MS = 500;
const TYPING_MS = 200;
const SECOND_CLICK_MS = 2000;
const LOST = "The app does not answer. If its window was closed, start it again: nothing is lost.";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Files

function send(file, address, progress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("PUT", address);
    request.responseType = "json";
    request.upload.onprogress = (event) => progress(event.loaded);
    request.onload = () => resolve(request.response ?? { refusal: `${file.name}: could not be saved.` });
    request.onerror = () => reject(new Error(file.name));
    request.send(file);
  });
}

async function upload(zone, files) {
  const [sending, bar, status, note] = [".sending", "progress", ".sending span", ".note"].map((s) => zone.querySelector(s));
  if (!files.length || !sending.hidden) return;
  const refusals = [];
  let added = 0, sent = 0;
  bar.max = files.reduce((sum, file) => sum + file.size, 1);
  [sending.hidden, note.hidden] = [false, true];
  try {
    await saved;
    if ("begins" in zone.dataset) {
      zone.dataset.drop = new URL(".", (await fetch(zone.dataset.drop, { method: "POST" })).url);
      delete zone.dataset.begins;
    }
    for (const file of files) {
      status.textContent = `Copying ${file.name}`;
      const query = new URLSearchParams({ name: file.name, size: file.size });
      let { refusal } = await (await fetch(`${zone.dataset.drop}room?${query}`)).json();
      refusal ??= await file.slice(0, 1).arrayBuffer().then(() => null, () => `${file.name}: cannot be opened.`);
      refusal ??= (await send(file, `${zone.dataset.drop}files?${query}`, (bytes) => (bar.value = sent + bytes))).refusal;
      if (refusal) refusals.push(refusal);
      else added += 1;
      sent += file.size;
    }
  } catch {
    refusals.push(LOST);
  }
  if (!refusals.length) return location.assign(zone.dataset.drop);
  note.replaceChildren(...refusals.map((text) => make("p", {}, text)));
  if (added) note.append(make("a", { href: zone.dataset.drop }, "Go on with the other files"));
  [sending.hidden, note.hidden] = [true, false];
}

/** The files that were dropped, and those in any folder. Hidden files and Excel's lock files are left out. */
async function filesIn(entry, depth = 0) {
  if (depth && /^(\.|~\$|Thumbs\.db$|desktop\.ini$)/i.test(entry.name)) return [];
  if (entry.isFile) return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
  const [reader, inside] = [entry.createReader(), []];
  for (let batch; (batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) inside.push(...batch);
  inside.sort((one, other) => one.name.localeCompare(other.name));
  return (await Promise.all(inside.map((one) => filesIn(one, depth + 1)))).flat();
}

function takeFiles(zone) {
  const input = zone.querySelector("input");
  input.addEventListener("change", () => upload(zone, [...input.files]).then(() => (input.value = "")));
  // The whole window takes a drop, since a near miss would open the file in place of the app.
  addEventListener("dragover", (event) => {
    event.preventDefault();
    document.body.classList.add("dragging");
  });
  addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dragging"));
  addEventListener("drop", (event) => {
    event.preventDefault();
    document.body.classList.remove("dragging");
    zone.scrollIntoView({ block: "nearest" });
    const dropped = [...event.dataTransfer.items].filter((item) => item.kind === "file").map((item) => {
      const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
      return entry?.isDirectory ? filesIn(entry).catch(() => [file]) : [file];
    });
    Promise.all(dropped).then((files) => upload(zone, files.flat()));
  });
}

// Progress

function stageLine([name, done, total], at, stages) {
  const finished = done >= total && at < stages.length - 1;
  const counted = total > 1 && done < total;
  const bar = make("progress", counted ? { max: total, value: done } : {});
  bar.setAttribute("aria-label", name);
  const state = finished ? "Done" : counted ? `${Math.floor((100 * done) / total)}%` : "";
  return make("li", { className: finished ? "done" : "" }, make("span", {}, name), make("span", {}, state), bar);
}

async function follow(panel) {
  const [list, status] = ["ol", "[role=status]"].map((selector) => panel.querySelector(selector));
  let leaving = false;
  addEventListener("beforeunload", () => (leaving = true));
  for (let shown = "[]"; ; await pause(POLL_MS)) {
    let said = LOST;
    try {
      const response = await fetch("progress");
      const { busy, seconds, stages } = response.ok ? await response.json() : {};
      if (leaving || document.querySelector("dialog[open]")) continue;
      if (!busy) return location.reload();
      if (shown !== (shown = JSON.stringify(stages)) && stages.length) list.replaceChildren(...stages.map(stageLine));
      const minutes = Math.floor(seconds / 60);
      said = seconds === null ? "Waiting for earlier work to finish." : minutes ? `${minutes} min so far.` : "";
    } catch {
      await pause(4 * POLL_MS);
    }
    if (status.textContent !== said) status.textContent = said;
  }
}

// Lists that change in place, and keep their address

let latest;

async function showList(address, remember) {
  latest = address;
  const text = await fetch(address).then((response) => response.text(), () => "");
  if (address !== latest) return;
  const found = new DOMParser().parseFromString(text, "text/html").getElementById("found");
  if (!found) return location.assign(address);
  const focused = document.activeElement.id;
  document.getElementById("found").replaceWith(found);
  history[remember](null, "", address);
  if (focused) (document.getElementById(focused) ?? found.querySelector(".pager a"))?.focus({ preventScroll: true });
  if (found.getBoundingClientRect().top < 0) found.scrollIntoView();
}

function withQuery(changes) {
  const address = new URL(location);
  for (const [name, value] of Object.entries(changes)) {
    if (value) address.searchParams.set(name, value);
    else address.searchParams.delete(name);
  }
  return address;
}

function searchAsTyped(form) {
  let waiting;
  const search = (event) => {
    event.preventDefault();
    const typed = Object.fromEntries(all("input[type=search], select", form).map((one) => [one.name, one.value]));
    clearTimeout(waiting);
    waiting = setTimeout(() => showList(withQuery({ ...typed, page: "" }), "replaceState"), TYPING_MS);
  };
  form.addEventListener("input", search);
  form.addEventListener("submit", search);
}

/** A grid is one stop for the Tab key, and the arrow keys move within it. */
function moveByArrows(grid) {
  const steps = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
  const [links, { rows }] = [all("td a", grid), grid.querySelector("table")];
  if (!links.length) return;
  const stopAt = (chosen) => links.forEach((link) => (link.tabIndex = link === chosen ? 0 : -1));
  stopAt(links[0]);
  for (const link of links) link.ariaLabel = link.parentElement.title;
  grid.querySelector(".scroll").tabIndex = -1;
  grid.addEventListener("keydown", (event) => {
    let cell = event.target.closest("td");
    if (!cell || !steps[event.key]) return;
    event.preventDefault();
    const [down, across] = steps[event.key];
    do cell = rows[cell.parentElement.rowIndex + down]?.cells[cell.cellIndex + across];
    while (cell && !cell.querySelector("a"));
    if (!cell) return;
    stopAt(cell.querySelector("a"));
    cell.querySelector("a").focus();
  });
}

// Forms

/** Settles once the server holds every answer given so far. */
let saved = Promise.resolve();
let unsaved = 0;

/** The server holds the question, and a page only shows it. So each answer is sent as it is given. */
function saveAsGiven(form) {
  const { revision, page } = form.elements;
  const [note, check] = [make("p", { className: "note alert", role: "alert" }, LOST), form.querySelector("#check")];
  let given = 0;

  async function save(number) {
    if (number < given) return; // a later one sends the whole form
    const body = new URLSearchParams(new FormData(form));
    const answer = await (await fetch("answers", { method: "PUT", body })).json();
    if (!answer.revision) return location.replace(`./${page.value}?outdated`);
    revision.value = answer.revision;
    note.remove();
    if (check) showCheck(number);
  }

  async function showCheck(number) {
    await pause(number && TYPING_MS);
    if (number < given) return;
    const response = await fetch("check").catch(() => form.prepend(note));
    if (response?.redirected) return location.replace("./?outdated");
    const found = new DOMParser().parseFromString((await response?.text()) ?? "", "text/html");
    if (number < given) return;
    check.replaceChildren(...found.body.childNodes);
    check.ariaBusy = false;
  }

  form.addEventListener("input", ({ target }) => {
    if (target.type === "file") return;
    const number = ++given;
    unsaved += 1;
    if (check) check.ariaBusy = true;
    for (const button of all("[data-changed]", form)) button.textContent = button.dataset.changed;
    saved = saved.then(() => save(number)).catch(() => form.prepend(note)).finally(() => (unsaved -= 1));
  });
  if (check?.ariaBusy === "true") showCheck(0);
}

const lastSent = new WeakMap();

addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (form.method !== "post" || submitter?.formMethod === "dialog") return;
  if (unsaved) {
    event.preventDefault();
    saved.then(() => setTimeout(() => form.requestSubmit(submitter)));
  } else if (event.timeStamp - lastSent.get(form) < SECOND_CLICK_MS) event.preventDefault();
  else lastSent.set(form, event.timeStamp);
});

addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (!link || !unsaved) return;
  event.preventDefault();
  saved.then(() => location.assign(link.href));
});

addEventListener("click", (event) => {
  const target = event.target.closest("[data-open], [data-copy], [data-choose], a[data-live]");
  if (!target) return;
  const { open, copy, choose } = target.dataset;
  if (open) {
    for (const field of all("[name=back]")) field.value = location.pathname.split("/").at(-1) + location.search;
    document.getElementById(open).showModal();
  } else if (choose) {
    const field = document.getElementById(choose) ?? all(`[name=${choose}]`).find((box) => box.value === target.value);
    Object.assign(field, { value: target.value, checked: true });
    field.dispatchEvent(new Event("input", { bubbles: true }));
  } else if (copy) {
    navigator.clipboard.writeText(document.getElementById(copy).textContent).then(() => (target.textContent = "Copied"));
  } else if (!(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    const asked = new URL(target.href).searchParams;
    showList(withQuery({ sort: asked.get("sort"), page: asked.get("page") }), "replaceState");
  }
});
addEventListener("pageshow", (event) => event.persisted && location.reload());

for (const element of all("[data-style]")) element.style.cssText = element.dataset.style;
all("[data-drop]").forEach(takeFiles);
all("[data-progress]").forEach(follow);
all("form[data-live]").forEach(searchAsTyped);
all(".grid").forEach(moveByArrows);
all("[data-answers]").forEach(saveAsGiven);
if (new URL(location).searchParams.has("outdated") && !all("[data-progress]").length) {
  history.replaceState(null, "", withQuery({ outdated: "" })); // it is said once
}
