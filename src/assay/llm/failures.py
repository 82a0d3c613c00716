"""Failed requests, sorted by what should happen next."""

import json
import string
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any, Self
from urllib.parse import urlsplit

STATUS_OF_ERROR_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
    # The Responses format has these as codes.
    "context_length_exceeded": 400,
    "invalid_prompt": 400,
    "rate_limit_exceeded": 429,
    # And Bedrock's streams have these.
    "validationException": 400,
    "throttlingException": 429,
}
# These come as 400, 403 or 429, and no wait will mend them.
_NO_MONEY = (
    "enforced_spend_limit_reached",
    "insufficient_quota",
    "billing_not_active",
    "billing_hard_limit_reached",
    "key limit exceeded",
    "credit balance is too low",
    "specified api usage limits",
    "specified workspace api usage limits",
)
# Gemini and xAI answer a bad key with 400, and AWS with 403.
_BAD_KEY = ("api key not valid", "incorrect api key", "invalid api key", "security token included in the request")
_LONGEST_MESSAGE = 500


class Remedy(Enum):
    """What to do after a request has failed."""

    RETRY = auto()
    SLOW_DOWN = auto()
    GIVE_UP = auto()
    HALT = auto()
    """Every other request to this provider would fail too."""


class ProviderError(Exception):
    def __init__(
        self,
        message: str,
        remedy: Remedy = Remedy.RETRY,
        *,
        status: int | None = None,
        response: str | None = None,
        retry_after: float | None = None,
        maybe_billed: bool = False,
    ) -> None:
        super().__init__(message)
        self.remedy = remedy
        self.status = status
        """The HTTP status, or the one that an error inside a 200 stands for. None if there was no such error."""
        self.response = response
        self.retry_after = retry_after
        self.maybe_billed = maybe_billed

    @classmethod
    def of(cls, status: int, response: str, headers: Mapping[str, str], url: str = "") -> Self:
        """Under status 200, only the error object in the response says what went wrong."""
        error = reported_error(response)
        fields = error if isinstance(error, dict) else {}
        began = status < 300
        if began:
            code = fields.get("code")
            named = STATUS_OF_ERROR_TYPE.get(str(fields.get("type"))) or STATUS_OF_ERROR_TYPE.get(str(code), 500)
            status = code if isinstance(code, int) else named
        upstream = fields["metadata"].get("raw") if isinstance(fields.get("metadata"), dict) else None
        said = ": ".join(map(str, filter(None, [fields.get("message") or error or response, upstream])))
        said = _shortened(" ".join(said.split()))
        if "n_ctx" in fields and "n_prompt_tokens" in fields:
            status = 400  # Older builds of llama.cpp say 500.
            said = f"the prompt has {fields['n_prompt_tokens']:,} tokens and the context is {fields['n_ctx']:,}"

        message, remedy = f"HTTP {status}: {said}", Remedy.GIVE_UP
        if status == 401 or (status in {400, 403} and not upstream and any(sign in said.lower() for sign in _BAD_KEY)):
            message, remedy = f"the API key was rejected ({message})", Remedy.HALT
        elif status == 402 or any(sign in str(error or response).lower() for sign in _NO_MONEY):
            message, remedy = (f"the account has no credit left, or has reached its limit ({message})", Remedy.HALT)
        elif status == 404 and url and not error:  # No API answered, so the address is at fault.
            lacks_version = urlsplit(url).path == "/chat/completions"
            message += f" (at {url}; the base_url may lack /v1)" if lacks_version else f" (at {url})"
        elif fields.get("code") == "tool_use_failed":  # Groq's way to say that the model wrote a bad call.
            remedy, began = Remedy.RETRY, True
        elif headers.get("x-should-retry") == "false":
            remedy = Remedy.GIVE_UP
        elif status in {429, 529}:
            remedy = Remedy.SLOW_DOWN
        elif status in {408, 409} or status >= 500 or headers.get("x-should-retry") == "true":
            remedy = Remedy.RETRY
        wait = _retry_after(headers)
        return cls(message, remedy, status=status, response=response, retry_after=wait, maybe_billed=began)


def reported_error(response: str) -> Any:
    try:
        return error_in(json.loads(response)) if '"error"' in response else None
    except ValueError:
        return None


def error_in(response: Any) -> Any:
    """The error that a body reports, wherever the provider puts it."""
    if isinstance(response, list) and response:  # As Gemini sends its errors.
        return error_in(response[0])
    if not isinstance(response, dict):
        return None
    choices = response.get("choices")
    choice = choices[0] if isinstance(choices, list) and choices and isinstance(choices[0], dict) else {}
    unexplained = "the provider failed mid-reply" if choice.get("finish_reason") == "error" else None
    return response.get("error") or choice.get("error") or unexplained


def _shortened(message: str) -> str:
    """Never cut inside what could be a key: its first part alone would not be recognised and blanked out."""
    if len(message) <= _LONGEST_MESSAGE:
        return message
    return message[:_LONGEST_MESSAGE].rstrip(f"{string.ascii_letters}{string.digits}-_+/=.") + "…"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
