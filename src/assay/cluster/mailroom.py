"""A worker's process as the cluster sees it: messages are put in, and taken out.

Both are done from other threads than the one that runs workflows, so that one which blocks the event
loop is not taken for dead.
"""

import asyncio
import threading
from contextlib import suppress
from queue import Empty, SimpleQueue

from assay.cluster.machines import Message
from assay.cluster.worker import Worker

_LONGEST_SILENCE_SECONDS = 1


class Mailroom:
    def __init__(self) -> None:
        self._outgoing: SimpleQueue[Message] = SimpleQueue()
        self._link = Worker(self._outgoing.put).link
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="assay-worker", daemon=True)
        self._thread.start()

    def put(self, messages: list[Message]) -> None:
        for message in messages:
            self._loop.call_soon_threadsafe(self._link.receive, message)

    def take(self) -> list[Message]:
        """Even an empty answer is a sign of life."""
        if not self._thread.is_alive():
            raise RuntimeError("the event loop has ended, as it does when a workflow calls sys.exit")
        messages = []
        with suppress(Empty):
            messages.append(self._outgoing.get(timeout=_LONGEST_SILENCE_SECONDS))
            while True:
                messages.append(self._outgoing.get_nowait())
        return messages
