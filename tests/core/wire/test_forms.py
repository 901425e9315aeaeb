"""Forms and uploads through a generated router. httpx or a literal writes each request."""

import dataclasses
import importlib
from contextlib import suppress
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillc.compiler.lint import lint
from skillc.compiler.spec.load import load_spec
from skillc.core.contract.reader import read_api
from skillc.core.wire.client import encode_request
from skillc.core.wire.decoding import ParametersDecoder, split_pairs
from skillc.core.wire.messages import Arguments
from skillc.core.wire.validation import check_arguments
from skillc.runtime import File, Problem
from support.changes import INTEGER, NULL, STRING, array, closed, obj, ref
from support.manual import blocks
from support.projects import REPOSITORY, Workspace
from support.skills import Always, client_for, document, generated, issues

URLENCODED, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
BINARY = STRING | {"format": "binary"}
DEEP = {"style": "deepObject", "explode": True}
DONE = {"204": {"description": "Done."}}


def taking(name, content, required=True):
    body = {"required": required, "content": content}
    return {"post": {"operationId": name, "requestBody": body, "responses": DONE}}


ORDER = {
    "schema": closed(
        note=STRING,
        seats={"allOf": [INTEGER, {"maximum": 8}]},
        urgent={"type": "boolean"},
        day=STRING | {"format": "date-time"},
        tags=array(STRING),
        ids=array(INTEGER),
        pipes=array(STRING),
        address=closed(city=STRING, floor=INTEGER),
        point=closed(x=INTEGER, y=INTEGER),
        lines=array(closed(n=INTEGER)),
        expand=array(STRING),
        items=array(closed(price=STRING, rates=array(INTEGER))),
        labels={"anyOf": [{"type": "object", "additionalProperties": STRING}, {"const": ""}]},
        made=STRING | {"readOnly": True},
    )
    | {"patternProperties": {"^n_": INTEGER, "^s_": STRING}},
    "encoding": {
        "ids": {"explode": False},
        "pipes": {"style": "pipeDelimited", "explode": False},
        "point": {"style": "form", "explode": True},
        "lines": {"contentType": "application/json"},
        **dict.fromkeys(("expand", "items", "labels"), DEEP),
    },
}
SCAN = {
    "schema": closed(
        page=BINARY | {"maxLength": 4},
        more=array(BINARY, maxItems=2),
        cover={"anyOf": [STRING | {"contentMediaType": "application/pdf"}, NULL]},
        photo=STRING,
        source={"anyOf": [BINARY, STRING | {"format": "uri"}]},
        details=obj(dpi=INTEGER | {"minimum": 72}),
        sheet=obj(rows=INTEGER),
        note=STRING,
        kind=ref("File"),
    )
    | {"required": ["page"]},
    "encoding": {
        "photo": {"contentType": "image/png, image/jpeg"},
        "sheet": {"contentType": "application/xml"},
    },
}
GUEST = {"schema": ref("Guest")}
SPEC = document(
    {
        "/orders": taking("order", {URLENCODED: ORDER, MULTIPART: ORDER}),
        "/scans": taking("scan", {MULTIPART: SCAN}),
        "/guests": taking("guest", {"application/json": GUEST, URLENCODED: GUEST}, required=False),
    },
    {"Guest": obj(age=INTEGER) | {"required": ["age"]}, "File": closed(id=INTEGER)},
    limits={"parts": 20, "body_bytes": 5000},
    types="rich",
)


@pytest.fixture(scope="module")
def skill(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("forms"))
    modules = generated(workspace, "forms", SPEC)
    modules.workspace = workspace
    return modules


@pytest.fixture
def handlers():
    return Always(lambda _: None)


@pytest.fixture
def client(skill, handlers):
    return client_for(skill, handlers)


def post(client, path, content, media_type=URLENCODED):
    return client.post(path, content=content, headers={"Content-Type": media_type})


FIELDS = [
    ("note=a+b%26c%C3%BC&seats=2&urgent=true", {"note": "a b&cü", "seats": 2, "urgent": True}),
    ("note=7&n_1=7&s_1=7", {"note": "7", "n_1": 7, "s_1": "7"}),
    ("tags=a", {"tags": ["a"]}),
    ("tags=a,b&tags=c", {"tags": ["a,b", "c"]}),
    ("ids=1,2&pipes=a|b", {"ids": [1, 2], "pipes": ["a", "b"]}),
    ('address={"city":"Ulm","floor":2}', {"address": {"city": "Ulm", "floor": 2}}),
    ("city=Ulm&x=1&y=2", {"address": {"city": "Ulm"}, "point": {"x": 1, "y": 2}}),
    ('lines={"n":1}&lines={"n":2}', {"lines": [{"n": 1}, {"n": 2}]}),
    ('lines=[{"n":1}]', {"lines": [{"n": 1}]}),
    ("lines=[]", {"lines": []}),
    ("expand[1]=b&expand[0]=a", {"expand": ["a", "b"]}),
    ("expand[]=a&expand[]=b", {"expand": ["a", "b"]}),
    ("items[0][price]=p&items[0][rates][0]=7", {"items": [{"price": "p", "rates": [7]}]}),
    ("labels%5Bdesk%5D=7", {"labels": {"desk": "7"}}),
    ("labels=", {"labels": ""}),
    ("", {}),
]


@pytest.mark.parametrize(("text", "expected"), FIELDS)
def test_fields_are_decoded_as_their_encoding_says(client, handlers, text, expected):
    assert post(client, "/orders", text).status_code == 204
    assert (handlers.request.form.dump(), handlers.request.body) == (expected, text.encode())


@pytest.mark.parametrize("media_type", [URLENCODED, MULTIPART])
@pytest.mark.parametrize("fields", [fields for _, fields in FIELDS])
async def test_what_skillc_writes_it_reads_again(skill, client, handlers, fields, media_type):
    ctx = skill.operations.Context(user_id="ada")
    await skill.wrappers.order(handlers, ctx, body=fields, media_type=media_type)
    written = handlers.request
    assert post(client, "/orders", written.body, written.media_type).status_code == 204
    assert handlers.request.form.dump() == written.form.dump() == fields


async def test_lists_in_brackets_are_numbered_and_a_key_cannot_nest(skill, handlers):
    ctx = skill.operations.Context(user_id="ada")
    await skill.wrappers.order(handlers, ctx, body={"expand": ["a"], "items": [{"price": "p&"}]})
    assert handlers.request.body == b"expand%5B0%5D=a&items%5B0%5D%5Bprice%5D=p%26"
    with pytest.raises(Problem, match="no brackets"):
        await skill.wrappers.order(handlers, ctx, body={"labels": {"a][b": "c"}})


def test_a_query_parameter_has_the_same_brackets():
    parameter = {"name": "items", "in": "query", "schema": ORDER["schema"]["properties"]["items"]}
    api = read_api({"paths": {"/": {"get": {"parameters": [parameter | DEEP]}}}})
    [operation], query = api.operations.values(), {"items": [{"price": "p", "rates": [7]}]}
    target = encode_request(operation, Arguments(query=query)).target
    assert unquote(target) == "/?items[0][price]=p&items[0][rates][0]=7"
    decoder = ParametersDecoder(api, operation.parameters, "request")
    assert decoder.from_pairs(split_pairs(target[2:], "&")) == query


@pytest.mark.parametrize(
    ("text", "location", "rule"),
    [
        ("seats=9", "/body/seats", "maximum"),
        ("seats=many", "/body/seats", "type"),
        ("seats=1&seats=2", "/body/seats", "type"),
        ("nota=a", "/body/nota", "additionalProperties"),
        ("made=a", "/body/made", "readOnly"),
        ("note=%FF", "/body/note", "style"),
        ("ids=1,x", "/body/ids/1", "type"),
        ("ids=1&ids=2", "/body/ids", "style"),
        ('address={"city"', "/body/address", "style"),
        ('lines={"n":1,"n":2}', "/body/lines", "style"),
        ("expand[1]=a", "/body/expand", "type"),
        ("expand[0]=a&expand=b", "/body/expand", "style"),
        ("items[0][cost]=1", "/body/items/0/cost", "additionalProperties"),
        ("day=2026-01-01T00:00:00.0000001Z", "/body/day", "format"),
    ],
)
def test_an_invalid_field_is_refused_at_its_place(client, text, location, rule):
    assert issues(post(client, "/orders", text)) == [(location, rule)]


def test_a_form_does_not_bypass_the_schema_that_json_has(skill, client, handlers):
    assert issues(post(client, "/guests", "age=old")) == [("/body/age", "type")]
    post(client, "/guests", "age=3&name=J%F6rg", URLENCODED + "; charset=ISO-8859-1")
    assert handlers.request.form == skill.models.Guest(age=3, name="Jörg")
    client.post("/guests", json={"age": 3})
    assert (handlers.request.body.age, handlers.request.form) == (3, None)
    client.post("/guests")
    assert (handlers.request.body, handlers.request.form) == (None, None)


def test_files_keep_their_bytes_and_their_names(client, handlers):
    files = [
        ("page", ('../Größe "1".bin', b"\0\xff\r\n", "application/x-scan")),
        ("more", ("a", b"", "text/plain")),
        ("cover", ("c.pdf", b"%PDF", "application/pdf")),
        ("photo", ("p.jpg", b"\xff\xd8", "image/jpeg")),
        ("source", (None, "https://example.test/a")),
        ("details", ("blob", '{"dpi": 300}', "application/json")),
        ("sheet", (None, "<rows/>", "application/xml")),
        ("note", ("note.txt", "Jörg".encode("latin-1"), "text/plain; charset=iso-8859-1")),
    ]
    assert client.post("/scans", files=files).status_code == 204
    form = handlers.request.form
    assert form.page == File(b"\0\xff\r\n", '../Größe "1".bin', "application/x-scan")
    assert form.more == [File(b"", "a", "text/plain")]
    assert (form.cover.content, form.photo.media_type) == (b"%PDF", "image/jpeg")
    assert (form.source, form.details.dpi, form.note) == ("https://example.test/a", 300, "Jörg")
    assert form.sheet == File(b"<rows/>", None, "application/xml")
    assert "Größe" not in repr(form.page)


PAGE = ("page", ("p", b"1"))


@pytest.mark.parametrize(
    ("files", "location", "rule"),
    [
        ([("note", (None, "a"))], "/body/page", "required"),
        ([("page", ("p", "äää".encode()))], "/body/page", "maxLength"),
        ([PAGE, PAGE], "/body/page", "type"),
        ([PAGE, *[("more", ("m", b"1"))] * 3], "/body/more", "maxItems"),
        ([PAGE, ("photo", ("p.gif", b"1", "image/gif"))], "/body/photo", "contentType"),
        ([PAGE, ("details", (None, '{"dpi": 1}'))], "/body/details/dpi", "minimum"),
        ([PAGE, ("note", ("n", b"\xff"))], "/body/note", "style"),
        ([PAGE, ("other", ("o", b"1"))], "/body/other", "additionalProperties"),
    ],
)
def test_an_invalid_upload_is_refused_at_its_place(client, files, location, rule):
    assert issues(client.post("/scans", files=files)) == [(location, rule)]


def part(disposition, content=b"1", more=b""):
    return b"--cut\r\nContent-Disposition: form-data%s\r\n%s\r\n%s\r\n" % (
        disposition,
        more,
        content,
    )


END, CUT = b"--cut--\r\n", MULTIPART + "; boundary=cut"
NAMED = b'; name="page"'
MEDIA_TYPES = (URLENCODED, CUT, URLENCODED + "; charset=utf-7", CUT + "; charset*0*=a; charset*=b")
PIECES = [
    *b"&ids= &items[0] &labels[ &x= &lines= &note= [price] ] [] = , 1 1e9999 {} [ null".split(),
    *(b"%C3", b"\xbc", b"%2B2AA-", b'"\\ud800"', END),
    *(part(b'; name="%s"' % name) for name in (b"ids", b"items[0]", b"address", b"\xff")),
    part(b'; name="note"; filename="a"', more=b"Content-Type: a/b; charset=utf-7\r\n"),
]


@pytest.mark.parametrize(
    ("content", "media_type", "status"),
    [
        (part(NAMED) + END, MULTIPART, 400),
        (part(NAMED), CUT, 400),
        (b"no parts", CUT, 400),
        (part(b"") + END, CUT, 400),
        (part(NAMED, more=b"Content-Transfer-Encoding: base64\r\n") + END, CUT, 400),
        (part(NAMED) * 21 + END, CUT, 413),
        (part(NAMED, b"1" * 5000) + END, CUT, 413),
        (b"tags=a&" * 21, URLENCODED, 413),
        (b"ids=1" + b",1" * 20, URLENCODED, 413),
        (b"ids=1" + b",1" * 19, URLENCODED, 204),
        (part(NAMED + b'; filename=""', b"") * 21 + END, CUT, 413),
        (b"tags=a&" * 20, URLENCODED, 204),
    ],
)
def test_malformed_and_large_forms(client, content, media_type, status):
    assert post(client, "/orders", content, media_type).status_code == status


def test_text_that_only_the_file_branch_takes_is_a_file(client, handlers):
    client.post("/scans", files=[PAGE, ("source", (None, "no link"))])
    assert handlers.request.form.source == File(b"no link")


@given(st.lists(st.sampled_from(PIECES), max_size=12), st.sampled_from(MEDIA_TYPES))
def test_no_body_is_a_server_error(skill, pieces, media_type):
    contract = skill.operations.SKILL.contract
    with suppress(Problem):
        arguments = Arguments(b"".join(pieces), media_type=media_type)
        checked = check_arguments(contract, contract.operations["order"], arguments)
        assert skill.models.OrderForm.parse(checked.form).dump() == checked.form


def test_a_browsers_empty_file_input_is_absent(client, handlers):
    post(client, "/scans", part(NAMED) + part(b'; name="cover"; filename=""', b"") + END, CUT)
    assert (handlers.request.form.page, handlers.request.form.cover) == (File(b"1"), None)


def test_empty_text_is_no_optional_file_but_an_empty_file_is_one(client, handlers):
    empty = [part(f'; name="{name}"'.encode(), b"") for name in ("page", "cover", "more", "note")]
    post(client, "/scans", b"".join(empty) + END, CUT)
    form = handlers.request.form
    assert (form.page, form.cover, form.more, form.note) == (File(b""), None, None, "")
    post(client, "/scans", part(NAMED) + part(b'; name="cover"; filename="a"', b"") + END, CUT)
    assert handlers.request.form.cover.filename == "a"


async def test_a_wrapper_takes_files_only_where_the_spec_has_them(skill, handlers):
    ctx, page = skill.operations.Context(user_id="ada"), File(b"\xff", "a.bin")
    await skill.wrappers.scan(handlers, ctx, body={"page": page})
    assert handlers.request.form.page == page and b'filename="a.bin"' in handlers.request.body
    for fields, message in [
        ({"page": page, "note": page}, "must not be a file"),
        ({"page": File(b"", "a", "a/b\r\nX: y")}, "printable media type"),
        ({"page": page, "details": {"dpi": page}}, "File is not JSON"),
    ]:
        with pytest.raises(Problem, match=message):
            await skill.wrappers.scan(handlers, ctx, body=fields)
    with pytest.raises(Problem, match="File is not JSON"):
        await skill.wrappers.guest(handlers, ctx, body={"age": page})


def test_code_that_was_generated_without_a_form_still_gets_the_bytes(workspace, handlers):
    skill = generated(
        workspace,
        "earlier",
        document({"/g": taking("guest", {URLENCODED: GUEST})}, SPEC["components"]["schemas"]),
    )
    fields = dataclasses.fields(skill.operations.GuestRequest)
    kept = [field.name for field in fields if field.name not in ("form", "accept")]
    request = dataclasses.make_dataclass("GuestRequest", [(name, object) for name in kept])
    skill.operations.SKILL._requests["guest"] = request
    assert post(client_for(skill, handlers), "/g", "age=3").status_code == 204
    assert handlers.request.body == b"age=3" and not hasattr(handlers.request, "form")


def test_the_manuals_upload_is_strict_and_answers(tmp_path):
    workspace = Workspace(tmp_path, "")
    for block in blocks(REPOSITORY / "docs/how-to/bodies.md"):
        if block.title:
            workspace.write(block.title, block.text)
    assert lint(workspace.project, load_spec(workspace.project, "scans")) == []
    skill = generated(workspace, "scans")
    handlers = importlib.import_module("skills.scans.handlers")
    files = {"page": ("letter.pdf", b"%PDF")}
    answer = client_for(skill, handlers).post("/scans", files=files, data={"copies": 2})
    assert answer.text == "2 of letter.pdf, 4 bytes"
