from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from skillc.checks.fuzz.simulation.pages import Paging
from skillc.core.schema.model import compile_schema

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
ITEMS = [{"id": "a"}, {"id": "b"}]


def paging(**schemas):
    query = [SimpleNamespace(name=name, schema=compile_schema(s)) for name, s in schemas.items()]
    return Paging.of(Mock(parameters_in=lambda _: query, success=None))


@pytest.mark.parametrize(
    ("parameters", "body", "headers", "following"),
    [
        ({"cursor": TEXT}, {"items": ITEMS, "next_cursor": "b"}, {}, {"cursor": "b"}),
        ({"cursor": TEXT}, {"items": ITEMS, "next_cursor": None}, {}, None),
        ({"cursor": TEXT}, {"items": ITEMS, "cursor": "b", "has_more": False}, {}, None),
        ({"pageToken": TEXT}, {"rows": ITEMS, "nextPageToken": "t"}, {}, {"pageToken": "t"}),
        ({"after": NUMBER}, {"data": ITEMS, "meta": {"endCursor": "7"}}, {}, {"after": 7}),
        ({"after": TEXT, "before": TEXT}, {"data": ITEMS, "next_after": "b"}, {}, {"after": "b"}),
        ({"cursor": TEXT}, ITEMS, {"X-Next-Cursor": "b"}, {"cursor": "b"}),
        (
            {"page": NUMBER},
            ITEMS,
            {"Link": '</x?page=1>; rel="prev", </x?page=3>; rel="next"'},
            {"page": 3},
        ),
        ({"cursor": TEXT}, {"results": ITEMS, "next": "/x?cursor=b"}, {}, {"cursor": "b"}),
        ({"offset": NUMBER}, ITEMS, {}, {"offset": 2}),
        ({"offset": NUMBER}, [], {}, None),
        ({"page": NUMBER | {"default": 0}}, ITEMS, {}, {"page": 1}),
        ({"starting_after": TEXT}, {"data": ITEMS, "has_more": True}, {}, {"starting_after": "b"}),
    ],
)
def test_the_next_page_is_found(parameters, body, headers, following):
    assert paging(**parameters).next_query({}, body, headers) == following


def test_a_field_that_only_looks_like_a_cursor_is_not_followed():
    with pytest.raises(LookupError):
        paging(after=TEXT).next_query({}, {"items": ITEMS, "next_due": "2030-01-01"}, {})
