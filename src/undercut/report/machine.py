"""What a report's bytes depend on, beside its result and the release."""

import hashlib
import platform
from importlib.metadata import version

from undercut.report.pdf import font_files

LIBRARIES = ("jinja2", "numpy", "typst", "vl-convert-python")


def drawing_fingerprint() -> str:
    """Equal on machines that draw charts and PDFs alike. It is a hash, so a log shows no font or system."""
    installed = sorted((file.name, file.stat().st_size) for file in font_files() if file.is_file())
    parts = (platform.system(), platform.machine(), [version(name) for name in LIBRARIES], installed)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
