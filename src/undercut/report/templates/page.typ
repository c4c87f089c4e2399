// Draws the blocks of report/document.py. Strings from JSON are shown as they are, never evaluated.
#let report = json(bytes(sys.inputs.document))

#let ink = rgb("#1b2430")
#let muted = rgb("#566170")
#let hairline = 0.4pt + rgb("#c9d0d9")
#let tones = (
  neutral: (ink: rgb("#3d4856"), tint: rgb("#f0f3f6")),
  good: (ink: rgb("#005a8e"), tint: rgb("#e8f2f9")),
  caution: (ink: rgb("#765400"), tint: rgb("#fcf4dc")),
  alert: (ink: rgb("#a33b00"), tint: rgb("#fdeee4")),
  violet: (ink: rgb("#6a3d9a"), tint: rgb("#f3ecfa")),
  olive: (ink: rgb("#5c5c14"), tint: rgb("#f4f4e4")),
  green: (ink: rgb("#1d6b34"), tint: rgb("#e7f5e6")),
  teal: (ink: rgb("#00666b"), tint: rgb("#d9f5f5")),
)
#let colours(it) = tones.at(if it.hue == "" { it.tone } else { it.hue })
#let fills = (violet: rgb("#b58be0"), olive: rgb("#c2c27a"))

#set document(title: report.title, author: "Undercut " + report.release, date: none)
#set text(font: sys.inputs.font, size: 10.5pt, fill: ink, lang: "en", region: "gb", ligatures: false)
#set par(leading: 0.55em, spacing: 0.9em)
#set list(spacing: 0.65em, indent: 0.1em)
#show raw: set text(size: 0.95em, top-edge: 0.85em)
#set page(
  paper: "a4",
  margin: (x: 20mm, top: 18mm, bottom: 22mm),
  footer: context {
    set text(size: 8pt, fill: muted)
    [Undercut #report.release · document #raw(report.document_hash.slice(0, 16))]
    h(1fr)
    counter(page).display((at, all) => [Page #at of #all], both: true)
    if json(bytes(sys.inputs.spelled)) [
      \ A character with no font on the machine that made this file is shown by its Unicode number, as \[U+…\].
    ]
  },
)
#show heading: set block(above: 1.5em, below: 0.7em)
#show heading.where(level: 1): it => block(
  width: 100%, stroke: (bottom: 0.6pt + ink), inset: (bottom: 0.35em), sticky: true, text(size: 15pt, it.body),
)
#show heading.where(level: 2): set text(size: 13pt)
#show heading.where(level: 3): set text(size: 11pt)

// A long name with no spaces may break anywhere, so that it stays inside its column.
#show regex("[^\\s\\p{Han}\\p{Hiragana}\\p{Katakana}]{65,}"): it => it.text.clusters().map(box).join()
#show regex("--[a-z][a-z-]{1,24}"): box
#let in-column(body) = {
  show regex("[!-~]{19,}"): it => it.text.clusters().chunks(6).map(part => box(part.join())).join()
  body
}

// Such as market.parameters.fee or mine.py:Pricer, over a narrow column of figures.
#let in-header(name) = {
  show regex("[a-z][.:][A-Za-z]"): it => it.text.slice(0, 2) + box() + it.text.slice(2)
  name
}

#let small(body) = text(size: 0.86em, fill: muted, body)
#let caption-above(title) = if title != "" { block(sticky: true, above: 1.2em, below: 0.6em, strong(title)) }

#let shape(tone, ink, size: 0.55em) = box((
  neutral: move(dy: -0.2em, rect(width: size, height: 0.15em, fill: ink)),
  good: circle(width: size, fill: ink),
  caution: rotate(45deg, square(size: 0.85 * size, fill: ink)),
  alert: polygon.regular(size: 1.3 * size, vertices: 3, fill: ink),
).at(tone))

#let badge(value) = {
  let (ink, tint) = colours(value)
  box(fill: tint, inset: (x: 0.35em), outset: (y: 0.25em), radius: 2pt, {
    text(fill: ink, weight: "semibold", shape(value.tone, ink) + h(0.35em) + value.text.replace(" ", "\u{a0}"))
  })
}

#let cell(value) = {
  if type(value) == str { value }
  else if value.type == "badge" { badge(value) }
  else if value.type == "code" { raw(value.text) }
  else { value.text }
}

#let draw-facts(it) = {
  caption-above(it.title)
  table(
    columns: (10.5em, 1fr),
    stroke: (y: hairline, x: none),
    inset: (x, _) => (y: 0.42em, left: 0pt, right: if x == 0 { 0.8em } else { 0pt }),
    ..it.rows.map(((name, value)) => (text(fill: muted, in-column(name)), cell(value))).flatten(),
  )
}

#let draw-table(it) = {
  caption-above(it.title)
  let last = it.columns.len() - 1
  let length(value) = if type(value) == str { value.len() } else { value.text.len() }
  let longest = range(last + 1).map(x => calc.max(..it.rows.map(row => length(row.at(x)))))
  // Columns of prose share the room that the others leave; with none, all columns share it.
  let widths = longest.zip(it.prose).map(((size, wraps)) => if wraps { calc.sqrt(size) * 1fr } else { auto })
  let spare = if true in it.prose { 0pt } else { 1fr }
  block(breakable: it.rows.len() > 4, {
    set text(size: 0.88em, number-width: "tabular")
    table(
      columns: widths.intersperse(spare),
      align: (x, y) => (if it.numeric.at(calc.quo(x, 2)) { right } else { left }) + (if y == 0 { bottom } else { top }),
      stroke: (_, y) => (bottom: if y == 0 { 0.6pt + ink } else { hairline }),
      inset: (x, _) => (y: 0.45em, left: 0pt, right: if calc.odd(x) or x == 2 * last { 0pt } else { 0.9em }),
      table.header(..it.columns.map(name => text(fill: muted, weight: "semibold", in-header(name))).intersperse([])),
      ..it.rows.map(row => row.map(value => table.cell(breakable: false, in-column(cell(value)))).intersperse([])).flatten(),
    )
  })
  let cut = if it.total > it.rows.len() [The first #it.rows.len() rows are shown; report.html has more. ]
  if cut != none or it.note != "" { block(above: 0.6em, small(cut + it.note)) }
}

#let draw-figure(it) = block(breakable: false, width: 100%, {
  caption-above(it.title)
  let keys = it.chart.legend.map(key => box(image(bytes(key.swatch), height: 0.75em)) + sym.space.nobreak + key.name)
  if keys != () { block(below: 0.5em, text(size: 0.86em, keys.map(box).join(h(0.9em) + " "))) }
  image(bytes(it.chart.svg), width: 100%, alt: it.title)
  if it.caption != "" { block(above: 0.5em, small(it.caption)) }
})

#let draw-tiles(it) = grid(
  columns: (1fr,) * calc.min(it.items.len(), 5),
  gutter: 0.5em, inset: 0.6em, stroke: hairline,
  ..it.items.map(((value, name)) => text(size: 1.4em, strong(value)) + linebreak() + small(name)),
)

#let draw-arrow(it) = {
  let (ink: accent, tint) = colours(it.badge)
  let end(name) = block(width: 100%, inset: 0.55em, radius: 3pt, fill: tint, stroke: 0.5pt + accent, strong(in-column(name)))
  let line = grid(
    columns: (1fr, auto), align: horizon,
    block(width: 100%, height: 0.35em, fill: rgb("#d9dee5"), align(left, rect(width: it.strength * 100%, height: 100%, fill: accent))),
    polygon(fill: accent, (0em, 0em), (0.7em, 0.45em), (0em, 0.9em)),
  )
  let shaft = stack(spacing: 0.2em, text(fill: accent, strong(it.above)), line, small(it.below + sym.zws))
  (end(it.source), shaft, end(it.target), align(left, text(size: 0.9em, badge(it.badge))))
}

#let draw-arrows(it) = block(above: 1.2em, {
  set text(size: 0.92em)
  let (source, target) = it.ends.map(name => small(strong(name)))
  grid(
    columns: (1fr, 2.3fr, 1fr, auto), column-gutter: 0.6em, row-gutter: (0.3em, 1.3em), align: center + horizon,
    source, [], target, [], ..it.items.map(draw-arrow).flatten(),
  )
  if it.note != "" { block(above: 0.9em, small(it.note)) }
})

#let draw-square(it) = if it == none { [] } else {
  let (ink: accent, tint) = colours(it)
  let blend(colour, part) = color.mix((colour, part * 100%), (tint, (1 - part) * 100%), space: rgb)
  let (fill, pen) = (
    neutral: (tint, muted), good: (blend(accent, 0.4 * it.depth), ink),
    caution: (blend(fills.at(it.hue, default: rgb("#f2b824")), 0.3 + 0.6 * it.depth), ink), alert: (accent, white),
  ).at(it.tone)
  let grave = it.tone in ("alert", "caution")
  let figure = if grave { shape(it.tone, pen, size: 0.45em) + h(0.2em) + strong(it.text) } else { it.text }
  grid.cell(fill: fill, stroke: 1.2pt + white, inset: (x: 0pt), text(fill: pen, figure))
}

#let draw-grid(it) = block(breakable: false, above: 1.2em, {
  caption-above(it.title)
  set par(leading: 0.3em)
  block(below: 0.8em, text(size: 0.82em, grid(
    columns: (if it.columns.len() > 8 { 15em } else { 13em },) + (1fr,) * it.columns.len(),
    inset: (x: 0.4em, y: if it.rows.len() > 8 { 0.42em } else { 0.7em }),
    align: (x, y) => (if x == 0 { right } else { center }) + (if y == 0 { bottom } else { horizon }),
    text(fill: muted, strong[#it.corner.at(1) → \ #it.corner.at(0) ↓]),
    ..it.columns.map(name => if it.upright { in-column(name) } else { rotate(-90deg, reflow: true, box(name)) }),
    ..it.rows.zip(it.squares).map(((name, row)) => (in-column(name), ..row.map(draw-square))).flatten(),
  )))
  block(text(size: 0.8em, it.legend.map(badge).join(h(0.6em))))
  if it.note != "" { block(above: 0.7em, par(leading: 0.5em, small(it.note))) }
})

#let draw(blocks, depth) = for it in blocks {
  if it.type == "paragraph" { if it.small { par(small(it.text)) } else { block(sticky: it != blocks.last(), it.text) } }
  else if it.type == "bullets" { caption-above(it.title); list(..it.items) }
  else if it.type == "facts" { draw-facts(it) }
  else if it.type == "tiles" { draw-tiles(it) }
  else if it.type == "table" { draw-table(it) }
  else if it.type == "arrows" { draw-arrows(it) }
  else if it.type == "grid" { draw-grid(it) }
  else if it.type == "figures" {
    let columns = if it.wide { (1fr,) } else { (1fr, 1fr) }
    block(above: 1.2em, below: 1.2em, grid(columns: columns, gutter: 1.5em, ..it.items.map(draw-figure)))
  } else {
    if it.new_page { pagebreak(weak: true) }
    heading(level: depth, it.title + if it.badge != none { h(0.6em) + text(size: 9pt, badge(it.badge)) })
    draw(it.blocks, depth + 1)
  }
}

#let first-page = {
  let (ink: accent, tint) = tones.at(report.tone)
  block(width: 100%, stroke: (bottom: 1.2pt + ink), inset: (bottom: 0.5em), {
    text(tracking: 0.12em, strong[UNDERCUT]) + h(1fr) + text(fill: muted, report.kind)
  })
  block(above: 1.5em, below: 1.2em, text(size: 2.2em, strong(report.title)))
  if report.subtitle != "" { block(below: 1.2em, text(size: 1.2em, report.subtitle)) }
  if report.byline != () { block(below: 1em, text(fill: muted, report.byline.map(part => part.join(": ")).join(" · "))) }
  block(width: 100%, fill: tint, stroke: (left: 3pt + accent), inset: 0.9em, {
    if report.headline != "" { block(below: 0.75em, text(size: 1.45em, fill: accent, strong(report.headline))) }
    text(size: 1.1em, report.verdict)
  })
  draw(report.summary, 2)
}

// The summary always fits page one: it takes the largest type that does.
#block(height: 100%, layout(room => {
  let at(size) = block(width: room.width, text(size: size, first-page))
  let sizes = range(21, 7, step: -1).map(half-points => half-points * 0.5pt)
  at(sizes.find(size => size == sizes.last() or measure(at(size)).height <= room.height))
}))

#draw(report.sections, 1)
