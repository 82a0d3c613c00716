"""One end of the conversation between a command and a worker. Messages arrive in the order sent."""

import asyncio
from collections.abc import Callable
from itertools import count
from typing import Any

from assay.cluster.machines import Lost, Message
from assay.cluster.pickling import Codec
from assay.engine.failures import Stopped


class Link:
    """A message names a method of the other end's `handlers`: a plain one for `tell`, an async one for `call`."""

    def __init__(
        self, send: Callable[[Message], None], codec: Codec, handlers: object, on_fault: Callable[[Exception], None]
    ) -> None:
        self._send = send
        self._codec = codec
        self._handlers = handlers
        self._on_fault = on_fault
        self._numbers = count()
        self._awaited: dict[int, asyncio.Future[Any]] = {}
        self._serving: dict[int, asyncio.Task[None]] = {}
        self._lost: Lost | None = None

    def tell(self, name: str, *arguments: Any) -> None:
        self._send(("tell", 0, name, self._codec.dumps(arguments)))

    async def call(self, name: str, *arguments: Any) -> Any:
        """Cancelling this cancels the work at the other end."""
        if self._lost:
            raise self._lost
        number = next(self._numbers)
        self._send(("call", number, name, self._codec.dumps(arguments)))
        self._awaited[number] = asyncio.get_running_loop().create_future()
        try:
            returned, payload = await self._awaited[number]
        except asyncio.CancelledError:
            self._send(("cancel", number, name, b""))
            raise
        finally:
            del self._awaited[number]
        if returned:
            return self._codec.loads(payload)
        raise self._codec.loads(payload)

    def receive(self, message: Message) -> None:
        kind, number, name, payload = message
        if kind == "tell":
            try:
                getattr(self._handlers, name)(*self._codec.loads(payload))
            except Exception as error:
                self._on_fault(error)
        elif kind == "call":
            self._serving[number] = asyncio.create_task(self._serve(number, name, payload))
            self._serving[number].add_done_callback(lambda _: self._serving.pop(number))
        elif kind == "cancel":
            if task := self._serving.get(number):
                task.cancel()
        elif (awaited := self._awaited.get(number)) and not awaited.done():
            awaited.set_result((kind == "return", payload))

    async def stop_serving(self) -> None:
        for task in self._serving.values():
            task.cancel()
        await asyncio.gather(*self._serving.values(), return_exceptions=True)

    def break_off(self, lost: Lost) -> None:
        """Every call, now or later, raises `lost`."""
        self._lost = lost
        for awaited in self._awaited.values():
            if not awaited.done():
                awaited.set_exception(lost)

    async def _serve(self, number: int, name: str, payload: bytes) -> None:
        try:
            result = await getattr(self._handlers, name)(*self._codec.loads(payload))
            self._send(("return", number, name, self._codec.dumps(result)))
        except (Exception, Stopped) as error:
            self._send(("raise", number, name, self._codec.dumps(self._codec.portable(error))))
