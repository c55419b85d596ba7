"""Drives Hypothesis. It cannot run inside a live event loop, so these functions are called in a thread."""

from collections.abc import Callable
from contextlib import suppress
from random import Random
from typing import TypeVar

import hypothesis
from hypothesis import Phase
from hypothesis.errors import Flaky, NoSuchExample
from hypothesis.strategies import SearchStrategy

T = TypeVar("T")


class OutOfBudget(BaseException):
    """Raised by a condition to end the search. Hypothesis would take an `Exception` for a finding."""


def search(strategy: SearchStrategy[T], fails: Callable[[T], bool], seed: int, examples: int) -> None:
    """Call `fails` on examples until one does, and then on ever smaller ones."""
    settings = hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[Phase.generate, Phase.shrink],
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    with suppress(NoSuchExample, Flaky, OutOfBudget):
        hypothesis.find(strategy, fails, settings=settings, random=Random(seed))


def sample(strategy: SearchStrategy[T], seed: int, examples: int) -> list[T]:
    found: list[T] = []

    def keep(example: T) -> bool:
        found.append(example)
        return False

    search(strategy, keep, seed, examples)
    return found
