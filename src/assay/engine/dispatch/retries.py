"""When a failed request is tried again, and after how long."""

import random
from collections.abc import Iterator

from assay.errors import AssayError
from assay.llm.failures import ProviderError, Remedy
from assay.llm.providers.settings import Provider

_LONGEST_BACKOFF_SECONDS = 60
_LONGEST_RETRY_AFTER_SECONDS = 600
_RATE_LIMITS_PER_ATTEMPT = 3  # A rate limit costs nothing and usually passes, so it gets more patience.


class RetryPolicy:
    """One request's failures so far."""

    def __init__(self, provider: Provider) -> None:
        self.failures = 0
        self._settings = provider.settings
        self._attempts_left = float(provider.settings.max_attempts)

    def seconds_to_wait(self, error: ProviderError) -> float | None:
        """Counts the failure. None if it is to be the last."""
        self.failures += 1
        self._attempts_left -= 1 / _RATE_LIMITS_PER_ATTEMPT if error.remedy is Remedy.SLOW_DOWN else 1
        if error.remedy in {Remedy.GIVE_UP, Remedy.HALT} or self._attempts_left < 0.01:
            return None
        if error.retry_after is not None:
            return error.retry_after
        ceiling = min(self._settings.backoff_seconds * 2.0 ** (self.failures - 1), _LONGEST_BACKOFF_SECONDS)
        return random.uniform(ceiling / 2, ceiling)


def halt_if_wait_is_too_long(error: ProviderError) -> None:
    if (wait := error.retry_after or 0) > _LONGEST_RETRY_AFTER_SECONDS and error.remedy is not Remedy.GIVE_UP:
        error.remedy = Remedy.HALT
        error.args = (f"asked to wait {wait / 60:,.0f} minutes ({error})",)


def halted_by(provider: Provider, error: ProviderError) -> AssayError:
    key = f" Its key is {provider.settings.api_key_env}." if provider.settings.api_key_env else ""
    return AssayError(f"Stopped, because at {provider.name} {error}.{key}")


def pauses(first: float = 0.01, longest: float = 1) -> Iterator[float]:
    """Seconds between looks at what another command, or a provider, is doing."""
    pause = first
    while True:
        yield pause
        pause = min(pause * 1.5, longest)
