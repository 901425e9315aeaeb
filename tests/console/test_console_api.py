"""The API page, against `skillc serve` in place of a gateway's live routes."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.console import console
from support.desk import MAX_BYTES, desk_site
from support.projects import free_port

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return desk_site(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="module")
def client(site):
    site.workspace.run("generate")
    with (
        site.workspace.serving() as server,
        console(site.url, SKILLC_URL=str(server.base_url), SKILLC_TOKEN="any") as client,
    ):
        yield client


def send(client, name, **fields):
    page = client.submit(f"/api/desk?operation={name}", target="live", **fields)
    return client.submit(page.url, page) if "/confirm" in page.url else page


def test_parameters_are_described_and_sent(client):
    page = send(client, "find", **{"path.name": "a/ü", "query.ids": "[1, 2]", "query.word": "1.0"})
    assert "a/ü [1, 2] '1.0'" in page.text
    assert "<i>Any</i> word.maxLength: 50" in page.text
    assert "['x', 'y']" in send(client, "find", **{"query.word": '["x", "y"]'}).text
    assert page.fields["path.name"] == "a/ü"


def test_a_form_with_a_file_and_a_text_body_are_sent(client):
    assert '{ "title": "Receipt" }' in client.page("/api/desk?operation=upload").text
    files = {"file.scan": ("scan.pdf", b"%PDF\0")}
    assert "Mine b'%PDF" in send(client, "upload", body='{"title": "Mine"}', files=files).text
    assert r"'one\\ntwo'" in send(client, "note", body="one\r\ntwo").text


def test_a_form_may_be_as_large_as_the_skill_allows(client):
    def upload(size):
        files = {"file.scan": ("scan.pdf", bytes(size))}
        return send(client, "upload", body='{"title": "Large"}', files=files)

    assert f"of {MAX_BYTES - 1000} bytes" in upload(MAX_BYTES - 1000).text
    refused = upload(2 * MAX_BYTES)
    assert (refused.status, '{"title": "Large"}' in refused.text) == (413, True)


def test_a_call_that_was_cut_off_is_told_from_one_that_was_not_sent(site):
    def hang_up():
        with listener.accept()[0] as connection:
            connection.recv(65536)

    address = "127.0.0.1", free_port()
    with console(site.url, SKILLC_URL="http://{}:{}".format(*address), SKILLC_TOKEN="any") as web:
        question = send(web, "tree", body="{}")
        assert "Nothing was sent: the gateway cannot be reached" in question.text
        with socket.create_server(address) as listener, ThreadPoolExecutor() as pool:
            listener.settimeout(30)
            pool.submit(hang_up)
            text = web.submit(question.url, question).text
    assert ("It may have run" in text, "SKILLC_URL" in text) == (True, False)


def test_a_recursive_schema_is_described(client):
    assert client.page("/api/desk?operation=tree").text.count("(each item)") == 3


@pytest.mark.parametrize(
    ("name", "fields", "words"),
    [
        ("tree", {"body": "{"}, "The body is not JSON"),
        ("upload", {"body": "[]"}, "must be a JSON object"),
        ("find", {"path.name": ".."}, "/path/name must not be empty"),
        ("find", {"query.ids": "[1, 2"}, "The parameter ids is not JSON"),
        ("upload", {"files": [("file.scan", ("a", b"1")), ("file.scan", ("b", b"2"))]}, "/scan"),
        ("note", {"files": [("file", ("a", b"1")), ("file", ("b", b"2"))]}, "you chose several"),
        ("find", {"query.ids": "x"}, "validation_failed"),
    ],
)
def test_a_mistake_is_explained(client, name, fields, words):
    assert words in send(client, name, **fields).text


def test_a_review_names_an_operation_as_the_log_does(site, client):
    spec = json.loads(site.workspace.read("specs/desk/openapi.yaml"))
    letters, spec["x-skill"]["version"] = spec["paths"].pop("/letters"), 2
    site.workspace.spec("desk", spec)
    site.release("desk")
    letters["post"]["requestBody"]["content"]["application/json"]["schema"]["required"] = ["to"]
    spec["paths"]["/letters"], spec["x-skill"]["version"] = letters, 3
    site.workspace.spec("desk", spec)
    site.release("desk")
    for version in (2, 3):
        changes = client.page(f"/review/desk/{version}").text.partition("Shadow runsnot run A")[0]
        assert ("send_letter" in changes, "sendLetter" in changes) == (True, False), changes
