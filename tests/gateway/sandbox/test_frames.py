import struct
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillc.gateway.sandbox import frames

NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.decimals(
    allow_nan=False, allow_infinity=False
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | NUMBERS,
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


class Listener(frames.Channel):
    def __init__(self, limit=10**6):
        super().__init__(limit)
        self.heard, self.errors = [], []
        self.connection_made(object())

    def frame_received(self, message, blob):
        self.heard.append((message, blob))

    def frame_refused(self, error):
        self.errors.append(error)


@given(VALUES, st.binary(), st.integers(1, 50))
def test_values_keep_their_type_and_spelling_however_the_stream_is_cut(value, blob, piece):
    stream, listener = frames.encode([value], blob) * 2, Listener()
    for start in range(0, len(stream), piece):
        listener.data_received(stream[start : start + piece])
    assert repr(listener.heard) == repr([([value], blob)] * 2)


@pytest.mark.parametrize("value", ["\udc001E0\udc00", Decimal("NaN"), float("inf"), {1, 2}])
def test_what_is_not_json_cannot_be_sent(value):
    with pytest.raises((ValueError, TypeError)):
        frames.encode([value])


@pytest.mark.parametrize(
    "text",
    [
        b"{}",
        b"[NaN]",
        b"\xff",
        b"[" * 100_000,
        b"[1E99999999999999999999]",
        b"[%b]" % (b"9" * 5000),
    ],
    ids=["object", "nan", "not utf-8", "deep", "exponent", "digits"],
)
def test_a_malformed_frame_is_refused(text):
    listener = Listener()
    listener.data_received(struct.pack("!II", len(text), 0) + text)
    assert (listener.heard, len(listener.errors)) == ([], 1)


def test_a_large_frame_is_refused_from_its_header_alone():
    listener = Listener(limit=100)
    listener.data_received(struct.pack("!II", 50, 51))
    assert isinstance(listener.errors[0], frames.FrameTooLarge)
