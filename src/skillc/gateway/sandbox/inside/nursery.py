"""The process that every version's parent is forked from. It never sees a call or a bundle."""

import gc
import os
import shutil
import signal
import socket
import sys

import pydantic

from skillc.gateway.sandbox.inside import lock, parent


def main(control: int, folder: str, locked: bool) -> None:
    os.environ.clear()
    sys.path[:] = lock.libraries()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel reaps the children.
    requests = socket.socket(fileno=control)
    try:
        if locked:
            lock.prepare()
    except (ImportError, OSError, RuntimeError) as error:
        requests.sendall(f"{error}\n".encode())
        return
    pydantic.create_model("Warm", member=(list[str] | None, None))  # It imports most parts lazily.
    gc.freeze()  # Collections would copy the pages that the children share.
    requests.sendall(b"\n")
    parent.fork_on_request(requests, lambda channel: parent.main(channel, locked))
    shutil.rmtree(folder, ignore_errors=True)  # The gateway may have been killed.
