"""A document as files: one HTML page that needs no network, and a PDF."""

import hashlib
import json
import platform
from collections.abc import Collection, Sequence
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import typst
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from undercut.report.document import Document
from undercut.report.drawing import FONT, Chart, can_draw
from undercut.report.layout import FIRST_ROWS, Node, lay_out

# It comes with typst, so pages break alike on every machine.
PDF_FONT = "Libertinus Serif"
LIBRARIES = ("jinja2", "numpy", "typst", "vl-convert-python", "xlsxwriter")
_PROBE = b"#for character in json(bytes(sys.inputs.characters)) [#character ]"


def make_templates(*packages: str, link_prefix: str = "#", style: str = "style") -> Environment:
    """The reports' templates, after those of `packages`. `style` names the attribute for inline styles."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, "undercut.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.globals |= {"first_rows": FIRST_ROWS, "link_prefix": link_prefix, "style": style}
    return environment


_templates = cache(make_templates)


def _html_chart(chart: Chart) -> Node:
    return {"svg": chart.svg(), "phone_svg": chart.svg(narrow=True) if chart.wide else None}


def _render_html(document: Document) -> bytes:
    page = lay_out(document, _html_chart, all_rows=True)
    return _templates().get_template("page.html").render(page).encode()


@cache
def _fonts() -> typst.Fonts:
    return typst.Fonts()


def _font_files() -> set[Path]:
    return {Path(font.path) for font in _fonts().fonts() if font.path}


def _pdf_chart(chart: Chart) -> Node:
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


def _render_pdf(document: Document) -> bytes:
    """Typst gets the content as JSON, so users' text is never read as source."""
    content = json.dumps(lay_out(document, _pdf_chart, all_rows=False), ensure_ascii=False)
    missing = _without_glyphs(sorted(character for character in set(content) if not character.isascii()))
    # An empty box would make different names look alike.
    spelled = content.translate({ord(character): f"[U+{ord(character):04X}]" for character in missing})
    template = (files("undercut.report") / "templates" / "page.typ").read_bytes()
    inputs = {"document": spelled, "font": PDF_FONT, "spelled": json.dumps(bool(missing))}
    return typst.compile(template, font_paths=_fonts(), sys_inputs=inputs)


_RENDERERS = {"html": _render_html, "pdf": _render_pdf}


def render_document(document: Document, formats: Collection[str]) -> dict[str, bytes]:
    """`formats` holds "html", "pdf" or both; the files are report.html and report.pdf."""
    return {f"report.{name}": render(document) for name, render in _RENDERERS.items() if name in formats}


def drawing_fingerprint() -> str:
    """Stands for all that a report's bytes depend on, apart from its result and the release.

    It is a hash, so that a log does not reveal the machine's fonts or system.
    """
    installed = sorted((file.name, file.stat().st_size) for file in _font_files() if file.is_file())
    libraries = [version(name) for name in LIBRARIES]
    parts = (platform.system(), platform.machine(), libraries, installed, can_draw())
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
