"""Trying again after a transient failure."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import TypeVar

import tenacity

from airflow_provider_etlsql.errors import TransientError

log = logging.getLogger(__name__)
T = TypeVar("T")

ATTEMPTS = 5
OUTAGE_ATTEMPTS = 9  # two minutes of waiting; a serverless database takes about one to resume
BACK_OFF = tenacity.wait_exponential(multiplier=1, max=30) + tenacity.wait_random(0, 0.5)


def with_retries(action: Callable[[], T]) -> T:
    """Run an action that is safe to repeat, backing off between transient failures."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TransientError),
        stop=lambda state: state.attempt_number >= _attempts(_error(state)),
        wait=lambda state: max(BACK_OFF(state), getattr(_error(state), "wait", 0)),
        before_sleep=_announce,
        reraise=True,
    )(action)


def _attempts(error: BaseException | None) -> int:
    return OUTAGE_ATTEMPTS if isinstance(error, TransientError) and error.is_outage else ATTEMPTS


def _error(state: tenacity.RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _announce(state: tenacity.RetryCallState) -> None:
    log.warning("%s Trying again in %.0f s.", _error(state), state.upcoming_sleep)
