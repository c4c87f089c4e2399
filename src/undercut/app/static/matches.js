"use strict";

// It shares `saved` and `unsaved` with app.js, so that no link leaves the page before a decision is saved.

function review(list) {
  const rows = all("li", list);
  const note = make("p", { className: "note alert", role: "alert" }, LOST);
  const DECISIONS = { y: "yes", n: "no", u: "review" };
  const MOVES = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 };
  let current = rows.find((row) => row.dataset.status === "review") ?? rows[0];

  function show(row) {
    current.tabIndex = -1;
    (current = row).tabIndex = 0;
    row.focus({ preventScroll: true });
    row.scrollIntoView({ block: "nearest" });
  }

  async function send(row, status) {
    const body = new URLSearchParams({ proposal: row.dataset.proposal, status, upload: list.dataset.upload });
    const answer = await (await fetch("matches", { method: "PUT", body })).json();
    if (!answer.upload) return location.replace("matches?outdated");
    list.dataset.upload = answer.upload;
    for (const one of rows) one.dataset.status = answer.statuses[one.dataset.proposal] ?? one.dataset.status;
    for (const tile of all("[data-count]")) tile.textContent = answer.counts[tile.dataset.count].toLocaleString("en");
    note.remove();
  }

  function decide(row, status) {
    unsaved += 1;
    saved = saved.then(() => send(row, status)).catch(() => row.before(note)).finally(() => (unsaved -= 1));
    const next = rows[rows.indexOf(row) + 1];
    show(status === "review" || !next ? row : next);
    if (status !== "review" && !next) (document.getElementById("next") ?? document.getElementById("onward")).focus();
  }

  list.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    if (key in MOVES) show(rows[rows.indexOf(current) + MOVES[key]] ?? current);
    else if (key in DECISIONS && !event.repeat) decide(current, DECISIONS[key]);
    else return;
    event.preventDefault();
  });
  list.addEventListener("click", ({ target }) => {
    const row = target.closest("li");
    if (target.matches("button")) decide(row, target.value);
    else if (row) show(row);
  });
  show(current);
}

all(".proposals").forEach(review);
