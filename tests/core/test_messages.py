import json
import pickle
from datetime import date
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from undercut.core.errors import InputError
from undercut.core.messages import Interface, Message, Option, Remedy, from_json, joined, to_json


class OnlyPrice(Interface):
    def option(self, option, verb):
        return f"{verb} <{option.key}>"

    def offers(self, option):
        return option.key == "price"


def no_column(file, key):
    remedy = Remedy("{option:Give}.", code="name_column", option=Option(key, "COLUMN"))
    return InputError("{file}: has no such column. {remedy}", code="no_column", file=file, remedy=remedy)


def test_the_terminal_names_the_flag():
    error = no_column("a.csv", "date_order")
    assert str(error) == "a.csv: has no such column. Give --date-order COLUMN."
    assert (error.code, error.values["file"]) == ("no_column", "a.csv")
    assert error.message.options == (Option("date_order", "COLUMN"),)


def test_an_interface_words_the_options_that_it_has_and_drops_advice_about_others():
    assert OnlyPrice().word(no_column("a", "price").message) == "a: has no such column. Give <price>."
    assert OnlyPrice().word(no_column("a", "workers").message) == "a: has no such column."


@given(st.text("{}-!:0 price", min_size=1))
def test_a_users_text_is_never_reworded(name):
    assert OnlyPrice().word(no_column(name, "price").message).startswith(f"{name}: has no")
    assert Message(name, code="theirs") == name


def test_an_error_keeps_its_data_between_processes():
    error = pickle.loads(pickle.dumps(no_column("a.csv", "price")))
    assert (type(error), error.code, error.message.options[0].key) == (InputError, "no_column", "price")
    assert isinstance(error.values["remedy"], Remedy)


def stored(message):
    return from_json(json.loads(json.dumps(to_json(message), allow_nan=False)))


@given(st.text("{}-!:0 price", min_size=1))
def test_a_stored_message_is_worded_as_the_original_was(name):
    message = joined([no_column(name, "price").message, no_column(name, "workers").message, name], " {} ")
    again = stored(message)
    assert (again, again.code, again.options) == (message, message.code, message.options)
    assert OnlyPrice().word(again) == OnlyPrice().word(message)
    assert stored(Message(name, code="theirs")) == stored(name) == name


def test_values_that_json_cannot_hold_are_stored_as_they_are_shown():
    values = {"file": Path("{a}.csv"), "day": date(2024, 3, 4), "rows": 1200, "price": float("inf")}
    message = Message("{file}, {day:%Y} {day:%m} {day.day}: {{{rows:,}}} at {price:g}", code="odd", **values)
    assert stored(message) == message == "{a}.csv, 2024 03 4: {1,200} at inf"
    assert stored(message).values["rows"] == 1200
