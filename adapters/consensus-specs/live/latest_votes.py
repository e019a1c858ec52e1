"""Which vote of each validator a node may be counting. Nodes count them late, and in any order."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Vote:
    epoch: int
    root: bytes
    # A node gets it no sooner than the one, and has counted it by the other, if it must at all.
    sent_ms: int
    due_ms: int | None


class LatestVotes:
    def __init__(self, slot_ms: int) -> None:
        self.votes: dict[int, list[Vote]] = defaultdict(list)
        # A busy node can be this late, and still be right about which vote came first.
        self.margin_ms = slot_ms

    def add(self, voters: Iterable[int], vote: Vote) -> None:
        for voter in voters:
            known, long_ago = self.votes[voter], vote.sent_ms - self.margin_ms
            kept = (it for it in [*known, vote] if not self.is_replaced(it, known, long_ago))
            self.votes[voter] = list(kept)

    def possible(self, now_ms: int) -> dict[int, set[bytes | None]]:
        """For each validator, the blocks that its latest vote may be for. None is no vote."""
        found: dict[int, set[bytes | None]] = {}
        for voter, votes in self.votes.items():
            found[voter] = {it.root for it in votes if not self.is_replaced(it, votes, now_ms)}
            if not any(it.due_ms is not None and it.due_ms <= now_ms for it in votes):
                found[voter].add(None)
        return found

    def is_replaced(self, vote: Vote, others: list[Vote], now_ms: int) -> bool:
        """The first vote of the latest epoch is the one that counts."""
        return any(
            other.epoch > vote.epoch
            or (other.epoch == vote.epoch and other.due_ms + self.margin_ms < vote.sent_ms)
            for other in others
            if other.due_ms is not None and other.due_ms <= now_ms
        )
