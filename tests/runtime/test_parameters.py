import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillc.core.wire.client import encode_request
from skillc.core.wire.messages import Arguments
from support.projects import Workspace
from support.skills import Always, answering, client_for, content, document, generated, issues

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
SCHEMAS = {
    "text": STRING,
    "list": {"type": "array", "items": STRING},
    "ints": {"type": "array", "items": INTEGER},
    "color": {"type": "object", "properties": {"R": INTEGER, "G": STRING}},
    "either": {"type": ["integer", "string", "null"]},
}
COLOR = {"R": 1, "G": "x y"}
SPELLINGS = [
    ("path", "simple", False, "text", "a%2Fb%0A+", "a/b\n+"),
    ("path", "simple", False, "list", "a%2Cb,c", ["a,b", "c"]),
    ("path", "simple", False, "color", "R,1,G,x%20y", COLOR),
    ("path", "simple", True, "color", "R=1,G=x%20y", COLOR),
    ("path", "label", False, "text", ".a", "a"),
    ("path", "label", False, "ints", ".1,2", [1, 2]),
    ("path", "label", True, "ints", ".1.2", [1, 2]),
    ("path", "label", True, "color", ".R=1.G=x%20y", COLOR),
    ("path", "matrix", False, "text", ";p-1=a", "a"),
    ("path", "matrix", False, "ints", ";p-1=1,2", [1, 2]),
    ("path", "matrix", True, "ints", ";p-1=1;p-1=2", [1, 2]),
    ("path", "matrix", False, "color", ";p-1=R,1,G,x%20y", COLOR),
    ("path", "matrix", True, "color", ";R=1;G=x%20y", COLOR),
    ("query", "form", True, "text", "p-1=007+%26&other=1", "007 &"),
    ("query", "form", True, "either", "p-1=7", 7),
    ("query", "form", True, "list", "p-1=a,b", ["a,b"]),
    ("query", "form", False, "ints", "p-1=1%2C2", [1, 2]),
    ("query", "form", False, "list", "p-1=", []),
    ("query", "form", True, "color", "R=1&G=x+y&other=1", COLOR),
    ("query", "form", False, "color", "p-1=R,1,G,x+y", COLOR),
    ("query", "spaceDelimited", False, "ints", "p-1=1%202", [1, 2]),
    ("query", "pipeDelimited", False, "ints", "p-1=1|2%7C3", [1, 2, 3]),
    ("query", "deepObject", True, "color", "p-1[R]=1&p-1%5BG%5D=x+y", COLOR),
    ("header", "simple", False, "text", "a,%20b", "a,%20b"),
    ("header", "simple", False, "ints", "1, 2", [1, 2]),
    ("header", "simple", True, "color", "R=1,G=x y", COLOR),
    ("cookie", "form", True, "text", 'other=1; p-1="a%20b"', "a b"),
    ("cookie", "form", False, "ints", "p-1=1,2", [1, 2]),
]
ATTRIBUTES = {"path": "path", "query": "query", "header": "headers", "cookie": "cookies"}


def get(*parameters):
    return {"get": {"parameters": list(parameters), "responses": answering()}}


@pytest.fixture(scope="module")
def skill(tmp_path_factory):
    paths = {
        f"/p{index}" + "/{p-1}" * (place == "path"): get(
            {"name": "p-1", "in": place, "required": True, "schema": SCHEMAS[kind]}
            | {"style": style, "explode": explode}
        )
        for index, (place, style, explode, kind, _, _) in enumerate(SPELLINGS)
    }
    name, kind = ({"name": n, "in": "path", "required": True, "schema": STRING} for n in "nk")
    paths["/files/{n}"] = get(name)
    paths["/files/{n}.{k}"] = get(name, kind)
    paths["/files/größe"] = get()
    paths["/json"] = get({"name": "f", "in": "query", "content": content(SCHEMAS["color"])})
    return generated(Workspace(tmp_path_factory.mktemp("styles")), "styles", document(paths))


@pytest.fixture(scope="module")
def client(skill):
    handlers = Always(lambda request: {p: getattr(request, a) for p, a in ATTRIBUTES.items()})
    with client_for(skill, handlers) as client:
        yield client


def send(client, index, text):
    place = SPELLINGS[index][0]
    target = f"/p{index}" + {"path": f"/{text}", "query": f"?{text}"}.get(place, "")
    headers = {"header": {"P-1": text.encode()}, "cookie": {"Cookie": text.encode()}}.get(place)
    return client.get(target, headers=headers)


@pytest.mark.parametrize("index", range(len(SPELLINGS)))
def test_each_style_decodes_and_encodes(skill, client, index):
    place, _, _, _, text, value = SPELLINGS[index]
    assert send(client, index, text).json()[place] == {"p-1": value}
    operation = list(skill.operations.SKILL.contract.operations.values())[index]
    request = encode_request(operation, Arguments(**{ATTRIBUTES[place]: {"p-1": value}}))
    assert client.get(request.target, headers=request.headers).json()[place] == {"p-1": value}


@pytest.mark.parametrize(
    ("index", "text", "issue"),
    [
        (4, "a", ("/path/p-1", "style")),
        (8, ";other=a", ("/path/p-1", "required")),
        (2, "R,1,G", ("/path/p-1", "type")),
        (2, "R,1,R,2", ("/path/p-1", "style")),
        (13, "p-1=a&p-1=b", ("/query/p-1", "style")),
        (16, "p-1=1,x", ("/query/p-1/1", "type")),
        (22, "p-1[R=1", ("/query/p-1", "style")),
        (22, "p-1[R]=1.5", ("/query/p-1/R", "type")),
    ],
)
def test_a_wrong_spelling_is_refused_at_its_place(client, index, text, issue):
    assert issues(send(client, index, text)) == [issue]


def test_fixed_segments_win_over_mixed_and_mixed_over_templated(client):
    assert client.get("/files/gr%C3%B6%C3%9Fe").json()["path"] == {}
    assert client.get("/files/a.b.pdf").json()["path"] == {"n": "a.b", "k": "pdf"}
    assert client.get("/files/a").json()["path"] == {"n": "a"}
    assert client.get("/files/a/b").status_code == 404


def test_a_parameter_can_be_json(client):
    assert client.get("/json", params={"f": '{"R": 2}'}).json()["query"] == {"f": {"R": 2}}
    assert issues(client.get("/json", params={"f": '{"R": "2"}'})) == [("/query/f/R", "type")]
    assert client.get("/json", params={"f": "{"}).json()["code"] == "malformed_request"


PIECES = ["p-1", "R", "G", "=", "&", ";", ",", ".", "[", "]", "{", "|", "%", "%FF", "%00", "%2C"]
PIECES += ["1", "1e999999", "9" * 2000, "-", "null", "true", "ä", '"', "+", "[]"]


@settings(max_examples=600)
@given(st.integers(0, len(SPELLINGS) - 1), st.lists(st.sampled_from(PIECES), max_size=8))
def test_broken_input_gets_only_diagnostics(client, index, pieces):
    assert send(client, index, "".join(pieces)).status_code in (200, 400, 404, 422)
