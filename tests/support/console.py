"""A console in this process, and its pages as a person without a browser would use them."""

import asyncio
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from html.parser import HTMLParser

from starlette.testclient import TestClient

from skillc.console.app import create_app
from skillc.console.settings import ConsoleOptions, Settings
from skillc.registry.log import open_log
from skillc.runtime.audit.records import CallRecord


class Html(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.status, self.url = response.status_code, str(response.url)
        self.tags, self._texts = [], []
        self.feed(response.text)
        self.text = re.sub(r"\s+", " ", "".join(self._texts))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self._texts.append(data)

    def all(self, tag, attribute):
        return [found[attribute] for name, found in self.tags if name == tag and attribute in found]

    def link(self, part):
        return next((href for href in self.all("a", "href") if part in href), None)

    @property
    def fields(self):
        inputs = (found for tag, found in self.tags if tag == "input")
        return {found["name"]: found["value"] for found in inputs if "value" in found}


class ConsoleClient(TestClient):
    def page(self, path, status=200):
        page = Html(self.get(path))
        assert page.status == status, page.text
        return page

    def submit(self, path, page=None, files=None, **fields):
        """Posts the form at `path`, or one that was loaded earlier."""
        data = (page or self.page(path)).fields | fields
        return Html(self.post(path, data=data, files=files))


def log(url, *records):
    async def write():
        database = open_log(url)
        await asyncio.gather(*map(database.write, records))
        await database.aclose()

    with ThreadPoolExecutor() as pool:  # Playwright may have an event loop in this thread.
        pool.submit(asyncio.run, write()).result()


def call(number, **fields):
    usual = {"time": time.time() - 100, "skill_id": "notes", "version": 1, "user_id": "ana"}
    usual |= {"operation": "add", "status": 200, "duration_ms": 10.0}
    return CallRecord(f"call-{number:03}", **usual | fields)


@contextmanager
def console(url, *, host="127.0.0.1", user="ada", **variables):
    options = ConsoleOptions(host, 8090, user, None, None)
    settings = Settings(options, {"SKILLC_DATABASE_URL": url, **variables})
    address = settings.origin or "http://127.0.0.1:8090"
    with ConsoleClient(create_app(settings, 8090), base_url=address) as client:
        if settings.local_token:
            client.get("/sign-in", params={"token": settings.local_token, "next": "/healthz"})
        yield client
