"""Numbers are compared with bounds exactly, also past 64 bits."""

from decimal import Decimal

import pytest

from skillc.core.schema.validator import Validator

BELOW, ABOVE = Decimal("99999999999999999999.99"), Decimal("100000000000000000000.01")


@pytest.mark.parametrize("bound", [10**20, 1e20, Decimal("1e20")])
@pytest.mark.parametrize(
    ("keyword", "verdicts"),
    [
        ("minimum", [False, True, True]),
        ("exclusiveMinimum", [False, False, True]),
        ("maximum", [True, True, False]),
        ("exclusiveMaximum", [True, False, False]),
    ],
)
def test_a_fraction_beside_a_large_bound(keyword, bound, verdicts):
    validator = Validator({"properties": {"n": {keyword: bound}}})
    values = [{"n": number} for number in (BELOW, 10**20, ABOVE)]
    assert list(map(validator.accepts, values)) == verdicts
    assert list(map(validator.quickly_accepts, values)) == verdicts
    assert validator.accepts({"n": "text"})
    (issue,) = validator.issues(values[verdicts.index(False)])
    assert (issue.rule, issue.path) == (keyword, ("n",))
    assert issue.message.startswith("must be ")


def test_a_bound_keeps_all_its_digits():
    validator = Validator({"maximum": Decimal("100000000000000000000.005")})
    assert [validator.accepts(Decimal(f"{10**20}.00{last}")) for last in (5, 6)] == [True, False]
