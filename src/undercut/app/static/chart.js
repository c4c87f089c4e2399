"use strict";
// The price chart. An x is a local clock reading in seconds, or a period's number. price_chart.py has the data.

const MARGIN = { left: 54, right: 12, top: 12, bottom: 28 };
const [MINUTE, HOUR, DAY] = [60, 3600, 86400];
const CLOCK_STEPS = [10, 30, ...[1, 2, 5, 15, 30].map((n) => n * MINUTE), ...[1, 3, 6, 12].map((n) => n * HOUR), ...[1, 2, 4, 7, 14, 21].map((n) => n * DAY)];
const MONTH_STEPS = [1, 2, 3, 6, 12, 24, 60, 120, 600];
const BUSY_CHANGES = 120;
const CLOSE_UP_CHANGES = 30;
const MOST_MARKS = 250;
const REACH = { mouse: 6, touch: 22 };
const KEYS = { ArrowLeft: "earlier", ArrowRight: "later", "+": "in", "=": "in", "-": "out", Home: "all", n: "next", p: "previous" };

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** The last position whose value is at most `x`, or -1. */
function inForce(values, x) {
  let [low, high] = [-1, values.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (values[middle] <= x) low = middle;
    else high = middle;
  }
  return low;
}

function multiples(from, to, step) {
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.max(0, Math.floor(to / step) - first + 1) }, (_, at) => (first + at) * step);
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

const spell = (x, parts) => new Date(x * 1000).toLocaleString("en-GB", { ...parts, timeZone: "UTC" });
const amount = (value) => value.toLocaleString("en", { maximumSignificantDigits: 8 });

function timeTicks(from, to, room, numbered) {
  const least = (to - from) / room;
  if (numbered) return multiples(from, to, Math.max(1, roundStep(least))).map((x) => [x, amount(x)]);
  const step = CLOCK_STEPS.find((one) => one >= least);
  if (step) {
    const clock = { timeStyle: step < MINUTE ? "medium" : "short" };
    return multiples(from, to, step).map((x) => [x, spell(x, x % DAY ? clock : { day: "numeric", month: "short" })]);
  }
  const month = (x) => 12 * new Date(x * 1000).getUTCFullYear() + new Date(x * 1000).getUTCMonth();
  const months = MONTH_STEPS.find((one) => one * 30 * DAY >= least) ?? MONTH_STEPS.at(-1);
  return multiples(month(from) + 1, month(to), months)
    .map((count) => Date.UTC(0, count - 1900 * 12) / 1000)
    .map((x) => [x, spell(x, { month: "short", year: "numeric" })]);
}

class PriceChart {
  constructor(figure) {
    Object.assign(this, JSON.parse(figure.querySelector("script").textContent));
    [this.svg, this.readout] = [figure.querySelector(":scope > svg"), figure.querySelector(".readout")];
    this.whole = [Math.min(...this.series.map(({ x }) => x[0])), Math.max(...this.series.map(({ x }) => x.at(-1)))];
    this.narrowest = this.numbered ? 4 : MINUTE;
    this.whole[1] = Math.max(this.whole[1], this.whole[0] + this.narrowest);
    this.riseTimes = this.rises.map(({ x }) => x);
    this.chosen = null;
    this.open();
    figure.addEventListener("click", ({ target }) => target.dataset.move && this.move(target.dataset.move));
    this.svg.addEventListener("keydown", (event) => {
      if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      this.move(KEYS[event.key]);
    });
    this.followPointer();
    const sellers = figure.parentElement.querySelector(".outlets form");
    if (sellers) this.chooseSellers(sellers);
    new ResizeObserver(() => this.draw()).observe(this.svg);
  }

  /** At the address's window or, where the whole period would hide who moved first, at a clear example. */
  open() {
    const query = new URL(location).searchParams;
    const asked = ["from", "to"].map((name) => parseFloat(query.get(name)));
    const { x } = this.series[0];
    const example = this.rises.find((rise) => rise.quoted) ?? this.rises.find((rise) => rise.answer);
    const named = this.riseTimes.findIndex((time) => Math.abs(time - parseFloat(query.get("rise") ?? this.opening)) < 0.001);
    this.chosen = named < 0 ? null : named;
    if (asked[0] < asked[1] && asked.every(Number.isFinite)) return this.frame(...asked);
    if (named >= 0) return this.frame(...this.around(this.rises[named]));
    if (!example || x.length <= BUSY_CHANGES) return this.frame(...this.whole);
    const first = Math.min(Math.max(inForce(x, example.x) - CLOSE_UP_CHANGES / 2, 0), x.length - CLOSE_UP_CHANGES - 2);
    this.frame(x[first], (x[first + CLOSE_UP_CHANGES] + x[first + CLOSE_UP_CHANGES + 1]) / 2);
  }

  frame(from, to) {
    const [first, last] = this.whole;
    const span = Math.min(Math.max(to - from, this.narrowest), last - first);
    this.from = Math.min(Math.max((from + to - span) / 2, first), last - span);
    this.to = this.from + span;
  }

  show(from, to) {
    this.frame(from, to);
    this.draw();
    history.replaceState(null, "", withQuery(this.view()));
  }

  /** What an address needs, to show the same again. */
  view() {
    return { from: this.from.toFixed(0), to: this.to.toFixed(0), rise: String(this.riseTimes[this.chosen] ?? "") };
  }

  chooseSellers(form) {
    const limit = () => {
      const full = all(":checked", form).length >= form.dataset.most;
      for (const box of all("[type=checkbox]", form)) box.disabled = full && !box.checked;
    };
    form.addEventListener("input", limit);
    form.addEventListener("formdata", ({ formData }) => Object.entries(this.view()).forEach((entry) => formData.set(...entry)));
    limit();
  }

  move(how) {
    if (how === "next" || how === "previous") return this.visitRise(how === "next" ? 1 : -1);
    if (how === "all") this.chosen = null;
    const { from, to } = this;
    const [third, rise] = [(to - from) / 3, this.riseTimes[this.chosen]];
    const centre = rise >= from && rise <= to ? rise : (from + to) / 2;
    const windows = {
      earlier: [from - third, to - third],
      later: [from + third, to + third],
      in: [centre - third / 2, centre + third / 2],
      out: [from - 3 * third, to + 3 * third],
      all: this.whole,
    };
    this.show(...windows[how]);
  }

  visitRise(step) {
    if (!this.rises.length) return;
    const inView = this.riseTimes[this.chosen] >= this.from && this.riseTimes[this.chosen] <= this.to;
    const next = inView ? this.chosen + step : inForce(this.riseTimes, this.from) + (step > 0);
    this.chosen = Math.min(Math.max(next, 0), this.rises.length - 1);
    this.show(...this.around(this.rises[this.chosen]));
  }

  around({ x, answer }) {
    const [times, at] = [this.series[0].x, inForce(this.series[0].x, x)];
    const wide = answer?.delay ? 3 * (answer.x - x) : Math.max((times[at + 1] ?? x) - (times[at - 1] ?? x), 2 * Math.abs((answer?.x ?? x) - x));
    const margin = Math.max(wide, this.narrowest);
    return [x - margin, x + 1.3 * margin];
  }

  when(x) {
    if (this.numbered) return `period ${amount(Math.floor(x))}`;
    return spell(x, this.to - this.from < 90 * DAY && x % DAY ? { dateStyle: "medium", timeStyle: "short" } : { dateStyle: "medium" });
  }

  describeRise(rise) {
    const change = ({ name }, { before, after }) => `${name} rose from ${amount(before)} to ${amount(after)}`;
    const { answer } = rise;
    const lag = answer?.delay ? `${answer.delay} later` : "In an order that the records cannot show";
    const then = answer ? `${lag}, ${change(this.series[1], answer)}.` : "The audit counted no answer.";
    return `${this.when(rise.x)}: ${change(this.series[0], rise)}. ${then}`;
  }

  riseNear(pixel, { pointerType }) {
    const away = (number) => Math.abs(this.pixelOf(this.riseTimes[number]) - pixel);
    return this.marked.filter((number) => away(number) < (REACH[pointerType] ?? REACH.mouse)).sort((a, b) => away(a) - away(b))[0];
  }

  followPointer() {
    const place = (event) => Math.min(Math.max(event.clientX - this.svg.getBoundingClientRect().left, MARGIN.left), this.right);
    const timeAt = (pixel) => this.from + ((pixel - MARGIN.left) / (this.right - MARGIN.left)) * (this.to - this.from);
    let start = null;
    this.svg.addEventListener("pointerdown", (event) => {
      start = place(event);
      this.svg.setPointerCapture(event.pointerId);
    });
    this.svg.addEventListener("pointermove", (event) => {
      const [pixel, x] = [place(event), timeAt(place(event))];
      this.cursor.setAttribute("x", Math.min(pixel, start ?? pixel));
      this.cursor.setAttribute("width", Math.abs(pixel - (start ?? pixel)) + 1);
      const near = this.riseNear(pixel, event);
      const selling = this.series.filter((one) => one.x[0] <= x && x <= one.x.at(-1));
      const prices = selling.map((one) => `${one.name} ${amount(one.y[inForce(one.x, x)])}`);
      this.readout.textContent = near === undefined ? [this.when(x), ...prices].join(" · ") : this.describeRise(this.rises[near]);
    });
    this.svg.addEventListener("pointerup", (event) => {
      const ends = [start ?? place(event), place(event)].sort((a, b) => a - b);
      start = null;
      if (ends[1] - ends[0] > 6) return this.show(...ends.map(timeAt));
      this.chosen = this.riseNear(ends[0], event) ?? null;
      this.show(this.from, this.to);
    });
    for (const ending of ["pointerleave", "pointercancel"]) {
      this.svg.addEventListener(ending, () => {
        start = null;
        this.draw();
      });
    }
  }

  pixelOf(x) {
    return MARGIN.left + ((x - this.from) / (this.to - this.from)) * (this.right - MARGIN.left);
  }

  draw() {
    const { from, to } = this;
    const { width, height } = this.svg.getBoundingClientRect();
    if (width <= MARGIN.left + MARGIN.right) return;
    const bottom = height - MARGIN.bottom;
    this.right = width - MARGIN.right;
    const lines = this.series
      .filter(({ x }) => x[0] <= to && x.at(-1) >= from)
      .map((one) => ({ ...one, first: Math.max(inForce(one.x, from), 0), last: inForce(one.x, to) }));
    const prices = lines.flatMap(({ y, first, last }) => y.slice(first, last + 1));
    const [least, most] = [Math.min, Math.max].map((pick) => prices.reduce((a, b) => pick(a, b), prices[0] ?? 1));
    const spare = (most - least) * 0.08 || most * 0.02;
    const across = (x) => this.pixelOf(Math.min(Math.max(x, from), to)).toFixed(1);
    const up = (y) => (bottom - ((y - least + spare) / (most - least + 2 * spare)) * (bottom - MARGIN.top)).toFixed(1);
    const band = (start, end, look) => shape("rect", { x: across(start), width: across(end) - across(start), y: MARGIN.top, height: bottom - MARGIN.top, ...look });

    const parts = this.gaps.map(([start, end]) => band(start, end, { fill: "#e7eaef" }));
    const step = roundStep((most - least + 2 * spare) / 7);
    const decimals = { minimumFractionDigits: Math.min(Math.max(-Math.floor(Math.log10(step) + 1e-9), 0), 20) };
    for (const y of multiples(least - spare, most + spare, step)) {
      parts.push(shape("path", { d: `M${MARGIN.left},${up(y)}H${this.right}`, stroke: "#e3e7ec" }));
      parts.push(shape("text", { x: MARGIN.left - 6, y: up(y), dy: 4, "text-anchor": "end" }, y.toLocaleString("en", decimals)));
    }
    parts.push(shape("path", { d: `M${MARGIN.left},${bottom}H${this.right}`, stroke: "#566170" }));
    for (const [x, label] of timeTicks(from, to, Math.max(4, width / 90), this.numbered)) {
      parts.push(shape("path", { d: `M${across(x)},${bottom}v5`, stroke: "#566170" }));
      parts.push(shape("text", { x: Math.min(across(x), width - 32), y: bottom + 19, "text-anchor": "middle" }, label));
    }
    for (const { x, y, first, last, colour, dash } of lines) {
      let path = `M${across(x[first])},${up(y[first])}`;
      for (let at = first + 1; at <= last; at++) path += `H${across(x[at])}V${up(y[at])}`;
      const dense = last - first > 300;
      const look = { stroke: colour, "stroke-width": dense ? 1 : 1.8, "stroke-dasharray": (!dense && dash.join()) || "none" };
      parts.push(shape("path", { class: "line", d: `${path}H${across(x.at(-1))}`, fill: "none", ...look }));
    }

    const inView = [...this.rises.keys()].filter((number) => this.riseTimes[number] >= from && this.riseTimes[number] <= to);
    const crowded = inView.length > Math.min(MOST_MARKS, width / 6);
    this.marked = inView.filter((number) => !crowded || this.rises[number].quoted || number === this.chosen);
    for (const rise of this.marked.map((number) => this.rises[number])) {
      const [{ answer }, [leader, follower]] = [rise, this.series];
      const point = ({ x, after }) => `${across(x)},${up(after)}`;
      if (rise === this.rises[this.chosen]) parts.push(shape("path", { class: "chosen", d: `M${across(rise.x)},${MARGIN.top}V${bottom}`, stroke: "#1b2430", "stroke-dasharray": "2,3" }));
      if (answer && answer.x <= to && answer.x >= from) {
        if (answer.delay) parts.push(band(rise.x, answer.x, { fill: follower.colour, opacity: 0.1 }));
        parts.push(shape("path", { class: "answer", d: `M${point(answer)}m0,-8l8,8l-8,8l-8,-8z`, fill: "#fff", stroke: follower.colour, "stroke-width": 1.8 }));
      }
      parts.push(shape("path", { class: "rise", d: `M${point(rise)}m0,-6l5.5,9.5h-11z`, fill: leader.colour }));
      if (rise.quoted) parts.push(shape("circle", { cx: across(rise.x), cy: up(rise.after), r: 12, fill: "none", stroke: "#1b2430" }));
    }
    this.cursor = band(from, from, { fill: "#1b2430", opacity: 0.2 });
    this.svg.replaceChildren(...parts, this.cursor);
    const part = to - from < this.whole[1] - this.whole[0];
    const period = `${part ? "Part of the period" : "The whole period"}: ${this.when(from)} to ${this.when(to)}.${crowded ? " Zoom in to see every rise marked." : ""}`;
    this.readout.textContent = this.marked.includes(this.chosen) ? this.describeRise(this.rises[this.chosen]) : period;
  }
}

for (const figure of document.querySelectorAll(".prices")) new PriceChart(figure);
