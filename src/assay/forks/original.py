"""The exchange that a fork starts from."""

from dataclasses import dataclass
from decimal import Decimal

from sqlalchemy import select

from assay.config import Sampling
from assay.engine.journal import traces
from assay.engine.journal.traces import Exchange
from assay.engine.lab import Lab
from assay.engine.workflows.configs import Config
from assay.errors import UsageError
from assay.forks.tables import forks
from assay.llm.messages import Request, Usage, tokens_in
from assay.llm.models import Model
from assay.llm.wire import RecordedRequest, WireRequest, kept_by_the_provider, read_request

_CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True)
class Original:
    exchange: Exchange
    recorded: RecordedRequest
    config: Config
    """Of its run."""

    @property
    def request(self) -> Request:
        return self.recorded.request

    @property
    def settings(self) -> Sampling:
        return self.recorded.settings

    @property
    def model(self) -> str:
        """Without the settings in its name, since the body has them."""
        return Model(self.exchange.model).name

    @property
    def text(self) -> str:
        return self.exchange.reply.text if self.exchange.reply else ""

    @property
    def kept_by_the_provider(self) -> str | None:
        return kept_by_the_provider(self.exchange.request)

    def check_is_a_conversation(self) -> None:
        if self.exchange.wire == "embeddings":
            raise UsageError(f"{self.exchange.id[:8]} asked for embeddings, which cannot be forked.")

    def sample_cost(self, sent: WireRequest) -> Decimal | None:
        """Going by the original's token counts, with nothing read from a cache."""
        exchange, target = self.exchange, sent.target
        density = (
            exchange.input_tokens / len(exchange.request_text) if exchange.input_tokens else 1 / _CHARACTERS_PER_TOKEN
        )
        written = exchange.output_tokens or tokens_in(self.request.words)
        usage = Usage(uncached=round(len(sent.text) * density), output=min(written, target.max_tokens(sent.request)))
        return target.price.cost(usage) if target.price else None


def find(lab: Lab, exchange_id: str) -> Original:
    """A run's id will do if the run has only one exchange."""
    with lab.database.read() as connection:
        if len(exchange_id) >= 8 and (fork_ids := traces.starting_with(connection, forks.c.id, exchange_id)):
            forked = connection.execute(select(forks.c.exchange_id).where(forks.c.id == fork_ids[0])).scalar_one()
            raise UsageError(f"{exchange_id} is a fork. Name the exchange that it is a fork of: {forked[:8]}.")
        trace = traces.load(connection, traces.locate(connection, exchange_id))
    if len(trace.exchanges) != 1:
        choices = "".join(f"\n  {one.id[:8]}  {one.step}" for one in trace.exchanges[:20]) or " It has none."
        raise UsageError(f"{exchange_id} is a run. Name one of its exchanges.{choices}")
    [exchange] = trace.exchanges
    return Original(exchange, read_request(exchange.wire, exchange.request, exchange.hints), trace.config)
