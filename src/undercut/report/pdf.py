"""A document as a PDF. Typst gets its content as JSON, so users' text is never read as source."""

import json
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

import typst

from undercut.report.document import Document
from undercut.report.drawing import FONT, Chart
from undercut.report.layout import Node, lay_out

# It comes with typst, so pages break alike on every machine.
PDF_FONT = "Libertinus Serif"

_PROBE = b"#for character in json(bytes(sys.inputs.characters)) [#character ]"


@cache
def _fonts() -> typst.Fonts:
    return typst.Fonts()


def font_files() -> set[Path]:
    return {Path(font.path) for font in _fonts().fonts() if font.path}


def _draw(chart: Chart) -> Node:
    return {"svg": chart.svg().replace(f'font-family="{FONT}"', f'font-family="{PDF_FONT}"')}


def _without_glyphs(characters: Sequence[str]) -> list[str]:
    """Those that no font on this machine can show. Typst refuses them only when it writes PDF/A."""
    try:
        inputs = {"characters": json.dumps(characters)}
        typst.compile(_PROBE, font_paths=_fonts(), sys_inputs=inputs, pdf_standards="a-2b", timestamp=0)
    except typst.TypstError:
        if len(characters) == 1:
            return list(characters)
        half = len(characters) // 2
        return _without_glyphs(characters[:half]) + _without_glyphs(characters[half:])
    return []


def render_pdf(document: Document) -> bytes:
    content = json.dumps(lay_out(document, _draw, all_rows=False), ensure_ascii=False)
    missing = _without_glyphs(sorted(character for character in set(content) if not character.isascii()))
    # An empty box would make different names look alike.
    spelled = content.translate({ord(character): f"[U+{ord(character):04X}]" for character in missing})
    template = (files("undercut.report") / "templates" / "page.typ").read_bytes()
    inputs = {"document": spelled, "font": PDF_FONT, "spelled": json.dumps(bool(missing))}
    return typst.compile(template, font_paths=_fonts(), sys_inputs=inputs)
