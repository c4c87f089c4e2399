"""Rules that hold for the whole source, checked on its syntax trees."""

import ast
import re
from collections import Counter
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import undercut

SOURCE = Path(undercut.__file__).parent
FLAG = re.compile(r"(?<![\w-])(?<!var\()--[a-z][a-z-]+")
OTHER_PROGRAMS_FLAGS = {"--ctx-size", "--parallel"}
"""llama.cpp's, which an error about a model's server names."""


@cache
def modules():
    """Each module's syntax tree, by its dotted name."""
    paths = {
        ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts): path for path in SOURCE.rglob("*.py")
    }
    return {
        name.removesuffix(".__init__"): ast.parse(path.read_bytes()) for name, path in sorted(paths.items())
    }


def name_of(node):
    return getattr(node, "id", None) or getattr(node, "attr", None)


@cache
def classes():
    return [node for tree in modules().values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]


def subclasses(*roots):
    found = set(roots)
    while more := {one.name for one in classes() if found & set(map(name_of, one.bases))} - found:
        found |= more
    return found


def is_built_text(node):
    """An f-string, or a string that is added to, multiplied or formatted."""
    if isinstance(node, ast.IfExp):
        return is_built_text(node.body) or is_built_text(node.orelse)
    if isinstance(node, ast.BinOp):
        return is_built_text(node.left) or is_built_text(node.right)
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Call) and name_of(node.func) == "format")


def uncoded_messages(tree, classes):
    """The lines that make one of `classes` from an f-string, or from a template that has no code."""
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and name_of(call.func) in classes and call.args:
            coded = any(keyword.arg == "code" for keyword in call.keywords)
            # Without a code, the one argument must be a message, which brings its own.
            literal = any(
                isinstance(one, ast.Constant) for one in (call.args[0], getattr(call.args[0], "left", None))
            )
            if is_built_text(call.args[0]) or (not coded and (literal or call.keywords)):
                yield call.lineno


def typed_flags(tree):
    """The lines with a flag in a string. Docstrings, which no user is shown, may name one."""
    docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        is_text = (
            isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in docstrings
        )
        if is_text and set(FLAG.findall(node.value)) - OTHER_PROGRAMS_FLAGS:
            yield node.lineno


def imported(tree, known):
    """The modules among `known` that it imports anywhere, inside functions and for type checking too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in known)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from filter(known.__contains__, (name if name in known else node.module for name in names))


def import_circle(trees):
    try:
        TopologicalSorter({name: set(imported(tree, trees)) for name, tree in trees.items()}).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def test_every_error_and_message_has_a_code_and_a_constant_template():
    classes = subclasses("UndercutError", "Message") - {"Cancelled"}  # which gives its own code
    assert {"InputError", "AgentError", "Remedy"} <= classes
    assert [
        f"{name}:{line}" for name, tree in modules().items() for line in uncoded_messages(tree, classes)
    ] == []


def test_only_the_command_line_types_a_flag():
    checked = {name: tree for name, tree in modules().items() if not f"{name}.".startswith("undercut.cli.")}
    assert [f"{name}:{line}" for name, tree in checked.items() for line in typed_flags(tree)] == []


def test_no_modules_import_each_other_in_a_circle():
    assert import_circle(modules()) == []


def test_no_two_classes_share_a_name():
    assert [name for name, uses in Counter(one.name for one in classes()).items() if uses > 1] == []


@pytest.mark.parametrize(
    ("source", "faults"),
    [
        ('raise InputError("It is empty.")', 1),
        ('raise errors.InputError(f"{name} is empty.", code="empty")', 1),
        ('raise InputError("{file} is empty. " + f"See {page}.", code="empty", file=name)', 1),
        ("raise InputError(TEMPLATE, file=name)", 1),
        ('raise InputError("{file} is empty.", code="empty", file=f"{name}.csv")', 0),
        ("raise InputError(error.message)", 0),
        ('advice = f"Give --price {column}."', 1),
        ('"""Reads --price."""', 0),
    ],
)
def test_the_checks_find_what_they_forbid(source, faults):
    tree = ast.parse(source)
    assert len([*uncoded_messages(tree, {"InputError"}), *typed_flags(tree)]) == faults


def test_a_circle_is_found_through_an_import_inside_a_function():
    trees = {"p.a": ast.parse("from p import b"), "p.b": ast.parse("def f():\n    from p.a import g")}
    assert set(import_circle(trees)) == {"p.a", "p.b"}
