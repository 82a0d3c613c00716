"""`previous_response_id`, for providers that keep no conversations."""

from assay.gateway.line import Unanswered
from assay.llm.formats.responses import items_in
from assay.llm.messages import Json


class Threads:
    def __init__(self) -> None:
        self._turns: dict[str, tuple[str | None, list[Json]]] = {}
        """By a response's id: the one before it, and the items that it added."""

    def spelled_out(self, body: Json) -> Json:
        """With the earlier turns in its input. As at OpenAI, their `instructions` do not carry over."""
        previous = body.get("previous_response_id")
        items = items_in(body)
        while previous:
            if previous not in self._turns:
                raise Unanswered(400, f"{previous} is not a response of this run that assay translated and stored.")
            previous, earlier = self._turns[previous]
            items = earlier + items
        return body | {"input": items, "previous_response_id": None}

    def remember(self, body: Json, response: Json) -> None:
        if body.get("store") is not False:
            self._turns[response["id"]] = (body.get("previous_response_id"), items_in(body) + response["output"])
