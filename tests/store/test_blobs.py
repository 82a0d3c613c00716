import json
import random
from functools import cache

import pytest
from alembic import command
from alembic.config import Config
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import create_engine, func, select

from assay import Job, Model, Run, Workflow
from assay.llm.messages import Message, Request, Text, Tool
from assay.store import blobs, migrations
from assay.store.blobs import passages
from assay.store.database import Database


@cache
def prose(seed, words, gap=" "):
    pick = random.Random(seed)
    return gap.join("".join(pick.choices("abcdeé漢🙂", k=6)) for _ in range(words))


def stored_characters(connection):
    size = func.length(blobs.blobs.c.text) + func.coalesce(func.length(blobs.blobs.c.parts), 0) + 32
    return connection.execute(select(func.sum(size))).scalar() or 0


class Talk(Workflow[int, str]):
    model: Model

    async def execute(self, run: Run, turns: int) -> str:
        tools = tuple(Tool(f"tool_{n}", prose(-n, 100), {"type": "object"}) for n in range(1, 6))
        past = []
        for turn in range(turns):
            said = prose(turn, 300)
            request = Request((*past, Message.user(Text(said, cache=True))), system=prose("rules", 1000), tools=tools)
            past += [Message.user(said), (await run.send(f"turn-{turn}", self.model, request)).message]
        return "done"


@given(st.lists(st.tuples(st.sampled_from(["}, {", "\\n\\n", "é", "🙂", "word "]), st.integers(1, 1500)), max_size=8))
def test_passages_add_up_and_split_no_character(stretches):
    text = "".join(piece * times for piece, times in stretches)
    assert "".join(passage.decode() for passage in passages(text.encode())) == text


def test_texts_come_back_as_they_went_in(each_database, lab):
    long = json.dumps([{"text": prose(n, 40, "\n\n")} for n in range(200)], ensure_ascii=False)
    texts = ["", "short", "x" * 100_000, "}, {" * 50_000, prose(1, 5000), long, long[:-1], long[999:], long + long]
    with lab.database.transaction() as connection:
        names = [blobs.put(connection, text) for text in texts]
    with lab.database.read() as connection:
        assert [blobs.get(connection, name) for name in names] == texts
    assert names == list(map(blobs.name_of, texts))


@pytest.mark.parametrize("gap", [" ", "\n", pytest.param("\n\n", marks=pytest.mark.slow)])
def test_one_growing_message_is_stored_once(lab, gap):
    words = prose(0, 30_000).split()
    texts = [json.dumps({"text": gap.join(words[: 500 * n]), "after": n}, ensure_ascii=False) for n in range(1, 61)]
    with lab.database.transaction() as connection:
        for text in texts:
            blobs.put(connection, text)
        assert stored_characters(connection) < 2.5 * len(texts[-1]) < sum(map(len, texts)) / 10


@pytest.mark.parametrize("model", ["lab/small", pytest.param("sonnet", marks=pytest.mark.slow)])
async def test_a_conversation_takes_space_in_proportion_to_its_length(lab, server, model):
    [run] = (await lab.execute(lab.plan([Job(Talk(model=model), 60)]))).runs
    exchanges = lab.trace(run.id).exchanges
    assert [exchange.request_text.encode() for exchange in exchanges] == [request.raw for request in server.requests]
    sizes = [len(exchange.request_text) for exchange in exchanges]
    with lab.database.read() as connection:
        assert stored_characters(connection) < 2 * sizes[-1]
    assert 3 * sizes[-1] < sum(sizes) / 10


def test_a_text_that_the_first_format_stored_whole_is_still_read_and_shared(tmp_path):
    text = prose(0, 5000)
    engine = create_engine(f"sqlite:///{tmp_path}/old.db")
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", migrations.__path__[0])
        command.upgrade(config, "0001")
        connection.exec_driver_sql("INSERT INTO blobs VALUES (?, ?)", (blobs.name_of(text), text))
    engine.dispose()
    database = Database("sqlite:///old.db", tmp_path)
    with database.transaction() as connection:
        assert blobs.get(connection, blobs.put(connection, text)) == text
        assert stored_characters(connection) == len(text) + 32
    database.close()
