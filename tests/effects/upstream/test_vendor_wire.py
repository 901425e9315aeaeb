"""The exact bytes that a vendor gets: queries, path keys, headers and the parts of a form."""

from email import message_from_bytes

import pytest

from skillc.runtime import EffectRefused
from support.effects import scripted_upstream
from support.vendors import TEXT, Caller, answering, vendor_spec

RESERVED = {"allowReserved": True}
TEXTS = {"type": "array", "items": TEXT}


def parameter(name, schema=TEXT, place="query", **more):
    return {"name": name, "in": place, "schema": schema} | more


def form(media_type, **encoding):
    schema = {"type": "object", "properties": dict.fromkeys(["note", *encoding], TEXT)}
    return {"requestBody": {"content": {media_type: {"schema": schema, "encoding": encoding}}}}


KEYS = {
    "preview": "/drafts/{id}?preview=true&acl",
    "search": "/search?q={id}",
    "action": "/{id}#Action=Send",
}
KEYED = [parameter("id", place="path", required=True), parameter("preview"), parameter("acl")]
SPEC = vendor_spec(
    {
        "GET find": {
            "parameters": [
                parameter("plain"),
                parameter("one", **RESERVED),
                parameter("joined", TEXTS, explode=False, **RESERVED),
                parameter("deep", {"type": "object"}, style="deepObject", explode=True, **RESERVED),
            ]
        },
        "GET echo": {
            "parameters": [parameter("X-Name", place="header")],
            "responses": {"200": answering({}, headers={"X-Names": {"schema": TEXTS}})},
        },
        "POST link": form("application/x-www-form-urlencoded", url=RESERVED),
        "POST upload": form(
            "multipart/form-data",
            table={"contentType": "text/*, text/csv; header=present"},
            page={"contentType": "application/xml"},
            bare={"style": "form"},
        ),
    }
    | {f"GET {name}": {"parameters": KEYED} for name in KEYS}
)
SPEC["paths"] = {KEYS.get(path[1:], path): item for path, item in SPEC["paths"].items()}


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    return Caller(tmp_path_factory.mktemp("caller"), SPEC)


@pytest.fixture
def server():
    with scripted_upstream() as server:
        server.script = [(200, {})]
        yield server


@pytest.fixture
async def vendor(caller, server):
    async with caller.started(url=server.url) as skill:
        yield skill.vendor


@pytest.mark.parametrize(
    ("query", "sent"),
    [
        ({"plain": "a:/b"}, "plain=a%3A%2Fb"),
        ({"one": ":/?@!$'()*,;="}, "one=:/?@!$'()*,;="),
        ({"one": "a&b+c#d[%41] é"}, "one=a%26b%2Bc%23d%5B%2541%5D%20%C3%A9"),
        ({"joined": ["a/b", "c,d"]}, "joined=a/b,c%2Cd"),
        ({"deep": {"a=": "b/c"}}, "deep%5Ba%3D%5D=b/c"),
    ],
)
async def test_allow_reserved_keeps_what_cannot_change_the_value(vendor, server, query, sent):
    await vendor.find(query=query)
    assert server.requests[0].target == f"/find?{sent}"


async def test_allow_reserved_applies_to_a_field_of_a_form(vendor, server):
    await vendor.link(body={"note": "a/b", "url": "a/b&c"})
    assert server.requests[0].body == b"note=a%2Fb&url=a/b%26c"


@pytest.mark.parametrize(
    ("name", "query", "target"),
    [
        ("preview", {}, "/drafts/a%26b?preview=true&acl"),
        ("preview", {"preview": "true", "acl": "x"}, "/drafts/a%26b?preview=true&acl=x"),
        ("search", {"acl": "x"}, "/search?q=a%26b&acl=x"),
        ("action", {}, "/a%26b"),
    ],
)
async def test_a_path_key_may_have_a_query_or_a_fragment(vendor, server, name, query, target):
    await getattr(vendor, name)(path={"id": "a&b"}, query=query)
    assert server.requests[0].target == target


async def test_a_parameter_cannot_contradict_the_path_key(vendor, server):
    with pytest.raises(EffectRefused, match="must have the value that the spec's path gives it"):
        await vendor.preview(path={"id": "a"}, query={"preview": "false"})
    assert not server.requests


@pytest.mark.parametrize("text", ["é", "Ã©", "€", "\xa0a\xa0"])
async def test_header_text_travels_as_utf8_beside_a_header_in_latin1(vendor, server, text):
    as_bytes = text.encode().decode("latin-1")  # The server has one character for each byte.
    server.script = [(200, {}, {"X-Names": f"{as_bytes}, b", "X-Other": "é"})]
    reply = await vendor.with_response.echo(headers={"X-Name": text})
    assert server.requests[0].headers["X-Name"] == as_bytes
    assert (reply.headers["X-Names"], reply.headers["X-Other"]) == ([text, "b"], "é")


async def test_a_text_part_states_its_media_type(vendor, server):
    await vendor.upload(body={"note": "a", "table": "a,b", "page": "<é/>", "bare": "a"})
    request = server.requests[0]
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    parts = message_from_bytes(head + request.body).get_payload()
    assert [(part["Content-Type"], part.get_payload(decode=True)) for part in parts] == [
        ("text/plain", b"a"),
        ("text/csv; header=present", b"a,b"),
        ("application/xml; charset=utf-8", "<é/>".encode()),
        (None, b"a"),
    ]
