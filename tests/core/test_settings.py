"""Errors in settings keep their codes, and each is a whole sentence."""

import pytest

from undercut.core.errors import InputError
from undercut.markets.settings import MarketSettings
from undercut.panel.options import ReadOptions


@pytest.mark.parametrize(
    ("shape", "values", "code", "ending"),
    [
        (ReadOptions, {"timezone": "Atlantis"}, "unknown_timezone", "UTC or +02:00."),
        (ReadOptions, {"decimal": "dot"}, "invalid_setting", "'point' or 'comma'."),
        (ReadOptions, {"seler": "Shop"}, "unknown_setting", "(did you mean 'seller'?)."),
        (ReadOptions, {"wide": True, "seller_from_filename": True}, "conflicting_options", "not both."),
        (MarketSettings, {"cost": -1}, "out_of_range", "'cost' cannot be negative."),
    ],
)
def test_the_error_has_the_code_of_its_cause(shape, values, code, ending):
    with pytest.raises(InputError) as refusal:
        shape.parse(values)
    assert refusal.value.code == code
    assert str(refusal.value).endswith(ending)


def test_every_problem_is_listed_under_the_code_of_the_first():
    with pytest.raises(InputError, match=r"^audit\.toml: 'timezone': .*02:00\. 'encoding': ") as refusal:
        ReadOptions.parse({"timezone": "Atlantis", "encoding": "runes"}, "audit.toml")
    assert refusal.value.code == "unknown_timezone"
