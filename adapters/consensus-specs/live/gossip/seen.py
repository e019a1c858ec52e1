"""The specification's `Seen`, with the fields of all of a devnet's forks."""

import dataclasses
from types import SimpleNamespace
from typing import Any

from forks import Forks


def empty_seen(forks: Forks) -> Any:
    fields = [it for spec in forks.since(0) for it in dataclasses.fields(spec.Seen)]
    return SimpleNamespace(**{it.name: it.type() for it in fields})  # type: ignore[operator]


class SeenCopy:
    """It copies a field only once that is read, since a rule reads few and they grow large."""

    __slots__ = ("__dict__", "source")

    def __init__(self, source: Any) -> None:
        self.source = source

    def __getattr__(self, name: str) -> Any:
        entries = getattr(self.source, name)
        is_map = isinstance(entries, dict)
        copied = {key: it.copy() for key, it in entries.items()} if is_map else entries.copy()
        setattr(self, name, copied)
        return copied


def merge_seen(seen: Any, more: Any) -> None:
    for name, entries in vars(more).items():
        if isinstance(entries, dict):
            for key, values in entries.items():
                getattr(seen, name).setdefault(key, set()).update(values)
        else:
            getattr(seen, name).update(entries)
