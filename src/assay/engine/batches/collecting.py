"""One call's way through a batch, from joining a wave to being settled."""

from dataclasses import dataclass, field, replace
from functools import partial

from assay.engine import charges
from assay.engine.batches import records
from assay.engine.batches.depot import Depot
from assay.engine.calls import Call, Order
from assay.engine.spend import Spend
from assay.llm.batches import Fate
from assay.llm.failures import ProviderError, Remedy
from assay.store.database import Database


@dataclass(frozen=True)
class Collected:
    call: Call | None = None
    """None if it is another command's, or was left in its batch."""
    failure: ProviderError | None = None
    spend: Spend = field(default_factory=Spend)


async def collect(
    depot: Depot, database: Database, order: Order, call: Call, orphan: Call | None, *, retrying: bool
) -> Collected:
    """Send `call` in the next wave or, in its place, take over an `orphan` that an earlier command submitted."""
    request, spend = order.request, Spend()
    if orphan:
        ours = await database.write(partial(records.adopt, call=orphan, owner_id=call.owner_id))
        call = replace(orphan, owner_id=call.owner_id)
    else:
        ours = await depot.enter(order, call)
    if not ours:
        return Collected()
    if (result := await depot.result(request, call.id, give_up_if_gone=retrying)) is None:
        spend.add_uncollected(request.worst_case)
        return Collected(spend=spend)

    usage = failure = None
    try:
        if result.fate is not Fate.ANSWERED:
            raise result.error()
        reply = request.read(result.text, call.wire)
        call, usage = charges.answered(call, request, result.text, reply, spend), reply.usage
    except ProviderError as error:
        if orphan and error.remedy is not Remedy.SLOW_DOWN:
            error.remedy = Remedy.RETRY  # It ended in an earlier command's time, and this one is asking again.
        call, failure = charges.failed(call, request, error), error
    spend.add(call.cost, request.worst_case)
    settled = await database.write(partial(records.settle, call=call, usage=usage))
    return Collected(call, failure, spend) if settled else Collected()
