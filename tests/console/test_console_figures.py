"""A skill's figures and the lists that they link to."""

import re
import time
from datetime import UTC, datetime, timedelta

from skillc.registry.location import opened
from skillc.registry.log import calls
from support.console import call, console, log


def test_each_figure_counts_what_its_list_shows_also_after_the_past_changed(url):
    def counts():
        page = client.page("/skills/notes")
        links = [href for href in page.all("a", "href") if href.startswith("/calls?")]
        listed = [client.get(link).text.count('href="/calls/call-') for link in links]
        figures = re.search(r"Calls(\d+) .*?\)(\d+) .*?\)(\d+) Unfinished(\d+)", page.text)
        assert listed == list(map(int, figures.groups()))
        return listed

    earlier = time.time() - 5 * 3600
    log(url, call(1), call(2, status=422), call(3, time=earlier, status=None, duration_ms=None))
    log(url, call(4, status=403, read_only=True), call(5, time=time.time() - 86_460))
    with console(url) as client:
        assert counts() == [3, 1, 0, 1]
        log(url, call(3, time=earlier, status=504))
        assert counts() == [3, 1, 1, 0]
        with opened(url) as db:
            calls.prune(db, calls.Filter(until=datetime.now(UTC) - timedelta(hours=1)))
        assert counts() == [2, 1, 0, 0]
