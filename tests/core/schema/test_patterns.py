"""Patterns mean what ECMA-262 says, on both engines."""

import pytest

from skillc.core.schema.patterns import PatternError, compile_pattern
from skillc.core.schema.validator import Validator


@pytest.mark.parametrize("prefix", ["", "(?!never)"], ids=["linear", "backtracking"])
@pytest.mark.parametrize(
    ("pattern", "match", "miss"),
    [
        (r"^\d$", "7", "\u0667"),
        (r"^[^\D]$", "7", "\u0667"),
        (r"^\w$", "_", "ä"),
        (r"^\s$", "\ufeff", "\x85"),
        (r"^.$", "🙂", "\r"),
        (r"a$", "ba", "a\n"),
        (r"a\b", "aä", "ab"),
        (r"^[\w-.]+$", "a-.", ","),
        (r"^[^]$", "\n", "ab"),
        (r"^[[&&]$", "&", "a"),
        (r"^{a}\/\-$", "{a}/-", "a"),
        (r"^\ud83d\ude42\u{41}\x42\cJ\0$", "🙂AB\n\0", "AB"),
        (r"^\p{Letter}+$", "größe", "1"),
        (r"^(?<q>a)\k<q>(b)?\2$", "aa", "aab"),
        (r"^\\z$", "\\z", "\\Z"),
    ],
)
def test_meaning(prefix, pattern, match, miss):
    validator = Validator({"pattern": prefix + pattern})
    assert validator.accepts(match)
    assert not validator.accepts(miss)


@pytest.mark.parametrize("pattern", ["(", "[a", "a\\", "[z-a]", "*", r"\1", "(a{9999}){99999}"])
def test_what_is_no_pattern_is_refused(pattern):
    with pytest.raises(PatternError):
        compile_pattern(pattern)
