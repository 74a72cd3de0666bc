"""What counts as a change to the objects that a step or a tool holds."""

from types import SimpleNamespace

import pytest

from proctor.replay.objects import Snapshot

CHANGES = {
    "a value deep down": lambda shop: shop.stock["nuts"].update(count=0),
    "a key's name": lambda shop: shop.stock.update(bolts=shop.stock.pop("nuts")),
    "an attribute": lambda shop: setattr(shop, "owner", "Bo"),
    "a set": lambda shop: shop.tags.add("new"),
    "a move to the next list": lambda shop: shop.done.append(shop.todo.pop()),
    "a move to the next dictionary": lambda shop: shop.sold.update([shop.stock.popitem()]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_noticed_and_a_look_is_not(change):
    shop = SimpleNamespace(owner="Al", stock={"nuts": {"count": 5}}, sold={}, tags=set())
    shop.todo = ["sweep", "close"]
    shop.done = []
    shop.itself = shop

    def look():
        return shop.stock["nuts"]["count"]

    snapshot = Snapshot(look)
    assert look() == 5
    assert not snapshot.has_changed()
    CHANGES[change](shop)
    assert snapshot.has_changed()
