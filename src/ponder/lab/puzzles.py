"""Prompts that reward thinking. They are made afresh, so neither a cache nor a memory can answer them."""

from collections.abc import Callable, Iterator
from itertools import cycle
from random import Random


def _remainders(rng: Random) -> str:
    divisors, number = rng.sample((7, 9, 11, 13, 17, 19), 3), rng.randrange(200, 690)
    clauses = [f"{number % divisor} when divided by {divisor}" for divisor in divisors]
    return f"What is the smallest positive integer that leaves {clauses[0]}, {clauses[1]} and {clauses[2]}?"


def _coins(rng: Random) -> str:
    small, middle, large = sorted(rng.sample(range(3, 20), 3))
    return f"In how many ways can {rng.randrange(60, 120)} be paid with coins worth {small}, {middle} and {large}?"


def _digit_sums(rng: Random) -> str:
    first, divisor = rng.randrange(100, 700), rng.choice((4, 7, 8, 11))
    return (
        f"How many multiples of {divisor} from {first} to {first + rng.randrange(200, 300)} "
        f"have digits that add up to more than {rng.randrange(11, 16)}?"
    )


def _sequence(rng: Random) -> str:
    return (
        f"A sequence starts at {rng.randrange(2, 30)}. Each term is the square of the one before, plus "
        f"{rng.randrange(2, 20)}, modulo {rng.choice((37, 41, 43, 47, 53))}. What is term {rng.randrange(100, 1000)}?"
    )


def _subsets(rng: Random) -> str:
    numbers = rng.sample(range(3, 40), 7)
    listed = ", ".join(map(str, numbers))
    return f"How many subsets of {{{listed}}} add up to {sum(rng.sample(numbers, 3))}?"


def _lattice(rng: Random) -> str:
    return (
        f"How many pairs of positive integers (x, y) have {rng.randrange(2, 6)}x² + {rng.randrange(2, 9)}y² "
        f"< {rng.randrange(150, 400)} and x + y odd?"
    )


_KINDS: tuple[Callable[[Random], str], ...] = (_remainders, _coins, _digit_sums, _sequence, _subsets, _lattice)


def puzzles(rng: Random) -> Iterator[str]:
    """The kinds take turns, so a verdict rests on no single one."""
    return (f"{kind(rng)} Reply with the number only." for kind in cycle(_KINDS))
