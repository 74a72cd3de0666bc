"""The index of names by scope always agrees with a test of every name."""

import copy

from hypothesis import given
from hypothesis import strategies as st

from proctor.core.scopes import FEW, ByName, within

NAMES = st.lists(st.sampled_from(["a", "b", "ab"]), min_size=1, max_size=3).map("/".join)
CHANGES = st.sampled_from(["set", "set", "update", "del", "pop", "popitem", "clear", "copy", "ask"])


@given(st.lists(st.tuples(CHANGES, NAMES), min_size=10))
def test_a_scope_has_the_same_names_after_any_changes(changes):
    padding = {f"pad/{n}": n for n in range(FEW + 1)}
    values = ByName(padding)
    for number, (change, name) in enumerate(changes):
        if change == "set":
            values[name] = number
        elif change == "update":
            values |= {name: number, f"{name}/a": number}
        elif change == "del" and name in values:
            del values[name]
        elif change == "pop":
            values.pop(name, None)
        elif change == "popitem" and values:
            values.popitem()
        elif change == "clear":
            values.clear()
            values.update(padding)
        elif change == "copy":
            other = copy.copy(values)
            other[f"{name}/copied"] = number
            within(other, name)
        elif change == "ask":
            assert [*within(values, name).items()] == [*within(dict(values), name).items()]
    for scope in ("", "a", "a/b", "pad"):
        assert [*within(values, scope).items()] == [*within(dict(values), scope).items()]
