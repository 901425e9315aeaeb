"""uvicorn's HTTP parser, with the limit on headers that it lacks."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 256 * 1024


class LimitedProtocol(HttpToolsProtocol):
    """Headers are read before anybody is authenticated, so they must not fill the memory."""

    _buffered = 0

    def data_received(self, data: bytes) -> None:
        self._buffered += len(data)
        super().data_received(data)
        if self._buffered > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers may have at most {MAX_HEAD_BYTES} bytes.")

    def on_headers_complete(self) -> None:
        self._buffered = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._buffered = 0
        super().on_body(body)
