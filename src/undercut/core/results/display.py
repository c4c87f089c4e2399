"""How results show themselves at a prompt and in a notebook."""

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

from undercut.core.text import printable

if TYPE_CHECKING:
    import polars as pl

PREVIEW_ROWS = 10


class Displayed:
    """List it before `Record` among a result's bases, and supply `_headline` and `to_frame`."""

    def _headline(self) -> str:
        raise NotImplementedError

    def _remarks(self) -> Iterable[str]:
        """Sentences to show under the headline in a notebook."""
        return ()

    def to_frame(self) -> "pl.DataFrame":
        raise NotImplementedError

    def _preview(self) -> tuple["pl.DataFrame", str]:
        """The table to show in a notebook, and the call that returns all its rows."""
        return self.to_frame(), "to_frame()"

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {printable(self._headline())}>"

    def __str__(self) -> str:
        return printable("\n".join([self._headline(), *(f"- {remark}" for remark in self._remarks())]))

    def _repr_html_(self) -> str:
        frame, call = self._preview()
        remarks = "".join(_element("li", remark) for remark in self._remarks())
        header = "".join(_element("th", name) for name in frame.columns)
        rows = "".join(
            f"<tr>{''.join(_element('td', value) for value in row)}</tr>"
            for row in frame.head(PREVIEW_ROWS).iter_rows()
        )
        shown = f"{min(frame.height, PREVIEW_ROWS)} of {frame.height:,} rows. {call} returns them all."
        # The classes stop Jupyter from typesetting whatever stands between two dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{_element("strong", self._headline())}'
            f"<ul>{remarks}</ul><table><thead><tr>{header}</tr></thead><tbody>{rows}</tbody></table>"
            f"{_element('small', shown)}</div>"
        )


def _element(tag: str, value: object) -> str:
    text = "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
    return f"<{tag}>{escape(printable(text))}</{tag}>"
