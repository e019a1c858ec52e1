"""Checks a message against every gossip condition. The specification stops at the first failure."""

import ast
import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from specs import SPEC_ERRORS

IGNORE, REJECT = "ignore", "reject"
# A node may ignore what breaks this one, if it does not have the shuffling at hand.
NEEDS_SHUFFLING = "expected proposer"


class RaiseToCallback(ast.NodeTransformer):
    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        if node.exc is None:
            return node
        return ast.Expr(ast.Call(ast.Name("on_failure", ast.Load()), [node.exc], []))


@cache
def without_raising(rule: Callable[..., None], skips_errors: bool = False) -> Callable[..., None]:
    """The same function, which calls `on_failure` with each error in place of raising it.

    With `skips_errors`, it also goes on after a statement that fails in another way.
    """
    tree: Any = RaiseToCallback().visit(ast.parse(inspect.getsource(rule)))
    if skips_errors:
        handler = ast.ExceptHandler(ast.Name("Exception", ast.Load()), None, [ast.Pass()])
        tree.body[0].body = [ast.Try([it], [handler], [], []) for it in tree.body[0].body]
    arguments = tree.body[0].args
    arguments.kwonlyargs.append(ast.arg("on_failure"))
    arguments.kw_defaults.append(None)
    defined: dict[str, Callable[..., None]] = {}
    exec(compile(ast.fix_missing_locations(tree), rule.__name__, "exec"), rule.__globals__, defined)
    return defined[rule.__name__]


def note_as_seen(rule: Callable[..., None], arguments: list[Any]) -> None:
    """Runs the rule to its end, where it adds the message to the `Seen` among its arguments."""
    without_raising(rule, skips_errors=True)(*arguments, on_failure=lambda _: None)


def failure_verdicts(spec: Any, rule: Callable[..., None], arguments: list[Any]) -> set[str]:
    """The verdicts that some order of checking the conditions gives."""
    found: set[str] = set()

    def on_failure(error: Exception) -> None:
        is_ignored = isinstance(error, spec.GossipIgnore)
        found.add(IGNORE if is_ignored else REJECT)
        found.update([IGNORE] if NEEDS_SHUFFLING in str(error) else [])
        if found == {IGNORE, REJECT}:
            raise AssertionError("the other conditions can add nothing")

    try:
        without_raising(rule)(*arguments, on_failure=on_failure)
    except SPEC_ERRORS:
        # The later conditions rest on a broken one, so a node may count any of them as failed.
        return {IGNORE, REJECT}
    return found
