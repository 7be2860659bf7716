"""Sets of small integers as bit masks: unions and counts over thousands of members cost one operation."""

from collections.abc import Iterable, Iterator


def members(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def union(masks: Iterable[int]) -> int:
    result = 0
    for mask in masks:
        result |= mask
    return result
