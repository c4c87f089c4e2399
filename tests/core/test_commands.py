"""Suggested commands, as each system's shell takes them."""

import shlex

import pytest

from undercut.core import text
from undercut.panel.options import ReadOptions


@pytest.mark.parametrize(
    ("word", "typed"),
    [
        (r"C:\Prices\a.csv", r"C:\Prices\a.csv"),
        ("Petrol TGP", '"Petrol TGP"'),
        ("O'Neil&Co,Ltd", '"O\'Neil&Co,Ltd"'),
        ("Price ($(x)'s)", "'Price ($(x)''s)'"),
        ("", '""'),
    ],
)
def test_a_word_is_quoted_for_windows(monkeypatch, word, typed):
    with monkeypatch.context() as patch:
        patch.setattr(text.sys, "platform", "win32")
        command = text.as_command(["undercut", word])
    assert command == f"undercut {typed}"


def test_each_table_s_own_options_read_back_as_they_were():
    tables = {"a b.zip/x.csv": {"price": ["E5", "E10"], "fill_down": True, "columns": "day, E5, E10"}}
    typed = shlex.split(text.as_arguments({"table": tables}))[1::2]
    assert ReadOptions.parse({"table": typed}) == ReadOptions.parse({"table": tables})
