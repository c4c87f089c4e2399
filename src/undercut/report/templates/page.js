"use strict";

function cellContent(value) {
  if (typeof value === "string") return value;
  const element = document.createElement({ badge: "span", link: "a", code: "code" }[value.type]);
  element.textContent = value.text;
  if (value.type === "badge") element.className = `badge ${value.tone} ${value.hue}`;
  if (value.type === "link") element.href = `#${value.anchor}`;
  return element;
}

function makeSearchable(table) {
  const [body, input, status, more] = ["tbody", "input", "output", "button"].map((tag) => table.querySelector(tag));
  const { rows, keywords } = JSON.parse(table.querySelector("script").textContent);
  const headers = table.querySelectorAll("th");
  const fold = (text) => text.normalize("NFKD").replace(/[\p{M}\p{Cf}]/gu, "").toLowerCase();
  const texts = rows.map((row, index) => fold([...row.map((cell) => cell.text ?? cell), keywords[index]].join(" ")));
  const firstRows = body.rows.length;
  let shown = firstRows;

  function show() {
    const words = fold(input.value).split(/\s+/);
    const matches = rows.filter((_, index) => words.every((word) => texts[index].includes(word)));
    body.replaceChildren();
    for (const row of matches.slice(0, shown)) {
      const line = body.insertRow();
      row.forEach((value, column) => {
        const cell = line.insertCell();
        cell.className = headers[column].className;
        cell.dataset.label = headers[column].textContent;
        cell.append(cellContent(value));
      });
    }
    const total = matches.length.toLocaleString("en");
    status.value = matches.length ? `Showing ${body.rows.length.toLocaleString("en")} of ${total}` : "No match";
    more.hidden = matches.length <= shown;
  }

  input.addEventListener("input", () => { shown = firstRows; show(); });
  more.addEventListener("click", () => { shown *= 4; show(); });
  input.parentElement.hidden = false;
  show();
}

function unfold(sections) {
  for (const details of sections) details.open = true;
}

document.querySelectorAll(".searchable").forEach(makeSearchable);
addEventListener("beforeprint", () => unfold(document.querySelectorAll("details")));
addEventListener("hashchange", () => unfold(document.querySelectorAll(":target > details")));
