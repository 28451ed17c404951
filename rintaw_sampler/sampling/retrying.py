"""Which of a model's errors may pass, and how long to wait before it is asked again."""

import errno
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from typing import Any
from urllib.error import URLError

import tenacity
import torch

FIRST_PAUSE = 0.1  # In seconds. Each further pause is three times as long.
MAX_PAUSE = 120.0  # In seconds. If a server asks for a longer one, its error is raised at once.
MAX_TRIES = 5

_NETWORK_ERRORS = (ConnectionError, TimeoutError, URLError, socket.gaierror, ssl.SSLError)
_NETWORK_CODES = (errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH)


def retried[Result](function: Callable[..., Result], *args: Any) -> Result:
    """The function's result. It is called again after a network error that may pass."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_may_pass),
        wait=_pause,
        stop=tenacity.stop_after_attempt(MAX_TRIES),
        reraise=True,
    )
    return retrying(function, *args)


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether an error, or one that caused it, is a failed allocation on any device."""
    if error is None:
        return False
    said = isinstance(error, RuntimeError) and any(s in str(error) for s in ("out of memory", "can't allocate memory"))
    return said or isinstance(error, MemoryError | torch.OutOfMemoryError) or is_out_of_memory(error.__cause__)


def _may_pass(error: BaseException) -> bool:
    """True for a network error, unless the server refused the request or asked for too long a pause."""
    if not isinstance(error, OSError):
        return False
    is_from_requests = hasattr(error, "request") and hasattr(error, "response")
    if not (isinstance(error, _NETWORK_ERRORS) or error.errno in _NETWORK_CODES or is_from_requests):
        return False
    status = getattr(error, "code", None) or getattr(getattr(error, "response", None), "status_code", None)
    if not isinstance(status, int):
        return True
    is_busy = status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
    return (is_busy or status >= HTTPStatus.INTERNAL_SERVER_ERROR) and _asked_pause(error) <= MAX_PAUSE


def _pause(state: tenacity.RetryCallState) -> float:
    assert state.outcome is not None
    return max(FIRST_PAUSE * 3.0 ** (state.attempt_number - 1), _asked_pause(state.outcome.exception()))


def _asked_pause(error: BaseException | None) -> float:
    """The seconds that the `Retry-After` header of a urllib or requests error asks for, as a number or a date."""
    headers = getattr(error, "headers", None) or getattr(getattr(error, "response", None), "headers", None) or {}
    value = str(headers.get("Retry-After", ""))
    with suppress(ValueError):
        return float(value)
    date = parsedate_tz(value)
    return 0.0 if date is None else mktime_tz(date) - time.time()
