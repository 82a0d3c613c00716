"""Submits one batch to its provider, polls it until it ends, and puts its results in the journal.

Neither API takes an idempotency key. So when it is not known whether a submission arrived, because
the command was killed or the connection broke, the batch is looked for among the provider's own,
and its requests go again only if it is not there.
"""

import asyncio
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeVar

from assay.engine.dispatch.throttle import pauses
from assay.engine.journal import batches
from assay.engine.journal.batches import ProviderBatch
from assay.errors import AssayError, UsageError
from assay.llm.batches import BatchApi, Fate, RequestResult
from assay.llm.failures import ProviderError, Remedy
from assay.llm.providers.settings import Provider
from assay.store.database import Database
from assay.text import counted

T = TypeVar("T")

_NOT_FOUND = {404, 405, 501}
_TRIES_BEFORE_GIVING_UP = 10

# In units of the provider's `backoff_seconds`, which is 1 by default.
_LONGEST_PAUSE = 60
_TIME_TO_BE_LISTED = 30
_CLOCKS_MAY_DIFFER_BY_SECONDS = 3_600
_GARBLED = (ValueError, LookupError, TypeError, AttributeError)


class BatchPoller:
    def __init__(
        self, batch: ProviderBatch, provider: Provider, api: BatchApi, database: Database, notify: Callable[[str], None]
    ) -> None:
        self.batch = batch
        self.has_ended = False
        self.crowded_out = False
        self._provider = provider
        self._api = api
        self._database = database
        self._notify = notify
        self._unit = max(provider.settings.backoff_seconds, 0.01)
        self._why_in_doubt = "the command ended before it was submitted"

    async def submit(self, bodies: Mapping[str, str]) -> None:
        """If it is certain that the provider did not accept the batch, its calls end with that failure."""
        prepared = None
        try:
            prepared = await self._api.prepare(self.batch.id, bodies)
            provider_id = await self._api.submit(prepared)
        except _GARBLED as error:
            self._why_in_doubt = f"the reply to it is garbled: {error!r}"
            if prepared is None:
                await self._end_all(RequestResult(Fate.UNSENT, self._why_in_doubt))
        except ProviderError as error:
            status = error.status or 0
            if prepared and (error.maybe_billed or status == 408 or (status >= 500 and status not in {501, 529})):
                self._why_in_doubt = str(error)
                return
            await self._end_all(self._refusal(error))
            if status in _NOT_FOUND:
                raise UsageError(f"{self._provider.name} has no batch API ({error}). Drop --batch.") from error
        else:
            await self._note_accepted(provider_id)

    async def collect(self, *, give_up_if_gone: bool) -> None:
        """Wait for the results. This raises only for a fault that waiting will not fix, and the batch stays open."""
        try:
            if self.batch.provider_id:
                results = await self._results_of_any([self.batch.provider_id])
            else:
                results = await self._search(_TRIES_BEFORE_GIVING_UP if give_up_if_gone else math.inf)
        except ProviderError as error:
            # With no id, a provider that will not list its batches has as good as lost this one.
            gone = error.status in _NOT_FOUND or not (self.batch.provider_id or error.remedy is Remedy.HALT)
            if not (gone and give_up_if_gone):
                raise self._stopped_by(error, gone=gone) from error
            await self._end_all(RequestResult(Fate.MISSING, f"its batch could not be found ({error})"))
            return
        if not self.batch.provider_id:
            await self._end_all(RequestResult(Fate.UNSENT, self._why_in_doubt))
            return
        results = dict.fromkeys(self.batch.call_ids, RequestResult(Fate.MISSING)) | results
        await self._end(results)
        fates = ", ".join(f"{n:,} {fate}" for fate, n in Counter(one.fate for one in results.values()).most_common())
        self._notify(f"Batch {self.batch.provider_id} has ended: {fates}.")

    def _stopped_by(self, error: ProviderError, *, gone: bool) -> AssayError:
        name = f"batch {self.batch.provider_id}" if self.batch.provider_id else "a batch"
        cure = (
            "Check that the key is for the account that submitted it. If it is gone for good, "
            "--retry-failed sends its requests again."
            if gone
            else "It stays there, and the same command collects it."
        )
        return AssayError(f"Stopped, because {name} cannot be collected: {error}. {cure}")

    async def _end_all(self, result: RequestResult) -> None:
        await self._end(dict.fromkeys(self.batch.call_ids, result))

    async def _end(self, results: Mapping[str, RequestResult]) -> None:
        self.has_ended = True
        self.crowded_out = any(result.fate is Fate.CROWDED_OUT for result in results.values())
        await self._database.write(partial(batches.end, batch_id=self.batch.id, results=results))

    def _refusal(self, error: ProviderError) -> RequestResult:
        if error.status == 413 and self.batch.size > 1:
            return RequestResult(Fate.CROWDED_OUT, str(error))
        if error.status is None or error.status in _NOT_FOUND:
            return RequestResult(Fate.UNSENT, str(error))
        return RequestResult(Fate.FAILED, error.response or "", error.status)

    async def _search(self, tries: float) -> dict[str, RequestResult]:
        """Look among the provider's batches for ours, whose id never came back. Empty if it is not there."""
        self._notify(
            f"A batch of {counted(self.batch.size, 'request')} may have reached {self._provider.name}, "
            "but its id never came back. Looking for it there, so as not to pay twice. "
            "If the provider never says, --retry-failed gives it up."
        )
        since = self.batch.submitted_at.timestamp() - _CLOCKS_MAY_DIFFER_BY_SECONDS
        ruled_out: set[str] = set()
        for pause in (0, _TIME_TO_BE_LISTED):
            await asyncio.sleep(pause * self._unit)
            listed = await self._with_retries(
                partial(self._api.candidates, self.batch.id, self.batch.size, since), tries
            )
            others = partial(batches.of_other_batches, batch_id=self.batch.id, provider_ids=listed)
            ruled_out |= await self._database.fetch(others)
            if results := await self._results_of_any([one for one in listed if one not in ruled_out]):
                return results
            ruled_out.update(listed)
        return {}

    async def _results_of_any(self, provider_ids: list[str]) -> dict[str, RequestResult]:
        """The results of whichever of these batches holds our calls. Empty if none does."""
        waits = self._waits()
        while provider_ids:
            for provider_id in list(provider_ids):
                status = await self._with_retries(partial(self._api.look, provider_id))
                if status.ended:
                    provider_ids.remove(provider_id)
                    if results := await self._with_retries(partial(self._api.results, status, self.batch.call_ids)):
                        await self._note_accepted(provider_id)
                        return results
                elif status.finished:
                    self._notify(f"Batch {provider_id}: {status.finished:,} of {status.size:,} done.")
                elif not self.batch.provider_id:
                    self._notify(f"Waiting for batch {provider_id}, which may be the one, to end.")
            await asyncio.sleep(next(waits) if provider_ids else 0)
        return {}

    async def _note_accepted(self, provider_id: str) -> None:
        if self.batch.provider_id is None:
            await self._database.write(partial(batches.note_accepted, batch_id=self.batch.id, provider_id=provider_id))
            self.batch = replace(self.batch, provider_id=provider_id)

    async def _with_retries(self, ask: Callable[[], Awaitable[T]], tries: float = math.inf) -> T:
        """The work is paid for, so by default no outage is long enough to give it up."""
        waits = self._waits()
        while True:
            try:
                return await ask()
            except _GARBLED:
                problem, least = "its reply is garbled", 0.0
            except ProviderError as error:
                if error.remedy in {Remedy.GIVE_UP, Remedy.HALT} or error.status in _NOT_FOUND:
                    raise
                problem, least = str(error), min(error.retry_after or 0, _LONGEST_PAUSE * self._unit)
            if (tries := tries - 1) < 1:
                raise ProviderError(problem)
            self._notify(f"Cannot ask {self._provider.name} about a batch just now ({problem}). Still trying.")
            await asyncio.sleep(max(least, next(waits)))

    def _waits(self) -> Iterator[float]:
        return pauses(self._unit, _LONGEST_PAUSE * self._unit)
