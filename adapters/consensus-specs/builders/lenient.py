"""Runs a block past the rules that it breaks, as a client would that lacks them.

With the root of that state, the block is valid to such a client. With any other, the client would
reject it for its root, and seem to agree.
"""

import ast
import inspect
from contextlib import ExitStack
from functools import cache
from typing import Any
from unittest.mock import patch

from specs import SPEC_ERRORS, failed_line

MOST_RULES = 3


def process_block(spec: Any, state: Any, block: Any) -> tuple[Any, bool]:
    """Gives the state after the block, and whether that broke no rule."""
    skipped: dict[str, frozenset[int]] = {}
    with ExitStack() as patches:
        for _ in range(MOST_RULES + 1):
            after = state.copy()
            try:
                spec.process_block(after, block)
                return after, not skipped
            except SPEC_ERRORS as error:
                frame = failed_line(error)
                is_rule = isinstance(error, AssertionError) and frame.filename == spec.__file__
                if not (is_rule and frame.lineno and frame.name in function_definitions(spec)):
                    break
            skipped[frame.name] = skipped.get(frame.name, frozenset()) | {frame.lineno}
            lenient = without_assertions(spec, frame.name, skipped[frame.name])
            patches.enter_context(patch.object(spec, frame.name, lenient))
    return after, False


@cache
def function_definitions(spec: Any) -> dict[str, Any]:
    """Before any is replaced."""
    return {name: it for name, it in vars(spec).items() if getattr(it, "__name__", None) == name}


class SkipAssertions(ast.NodeTransformer):
    def __init__(self, lines: frozenset[int]) -> None:
        self.lines = lines

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        is_skipped = any(node.lineno <= line <= (node.end_lineno or 0) for line in self.lines)
        return ast.copy_location(ast.Pass(), node) if is_skipped else node


@cache
def without_assertions(spec: Any, name: str, lines: frozenset[int]) -> Any:
    source, first_line = inspect.getsourcelines(function_definitions(spec)[name])
    tree = ast.increment_lineno(ast.parse("".join(source)), first_line - 1)
    defined: dict[str, Any] = {}
    exec(compile(SkipAssertions(lines).visit(tree), spec.__file__, "exec"), vars(spec), defined)
    return defined[name]
