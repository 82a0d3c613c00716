"""A scripted model that answers at a real essay's length, for measuring what prompts cost."""

import random
import re

from support.researcher import calling, researcher, tools_of, turn_of


class LongForm:
    """Plays every part. With `looks_first`, each research call searches the workspace before it works."""

    def __init__(self, vocabulary, words, *, looks_first=False):
        self._vocabulary, self._words, self._looks_first = vocabulary, words, looks_first

    def __call__(self, request):
        tools = tools_of(request)
        if self._looks_first and "search_workspace" in tools:
            if turn_of(request) == 1:
                return calling(("search_workspace", {"query": "evidence"}))
            return researcher(_FirstTurn(request)) if turn_of(request) == 2 else "Nothing more."
        if tools or "output_config" in request.body:
            return researcher(request)
        note = self._prose(request, min(600, self._words // 4))
        if request.text.rstrip().endswith("B strongly preferred"):
            return f"{self._prose(request, 400)}\n\nA slightly preferred"
        tag = re.findall(r"between <(\w+)> and", request.text)[-1]
        return f"<{tag}>{self._prose(request, self._words) if tag == 'continuation' else note}</{tag}>"

    def _prose(self, request, words):
        return " ".join(random.Random(request.number).choices(self._vocabulary, k=words))


class _FirstTurn:
    def __init__(self, request):
        self.wire, self.text = request.wire, request.text
        self.body = request.body | {"messages": request.body["messages"][:1]}
