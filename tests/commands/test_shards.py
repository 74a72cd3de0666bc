"""`--shard`, through the command line."""

import json

import pytest

from tests.support import SAMPLES


def saved(folder):
    return {path.stem for path in folder.glob("*.json")}


def test_shards_are_even_and_cover_each_task_once_whatever_the_order(work):
    tasks = {path.stem: json.loads(path.read_text()) for path in SAMPLES.glob("*.json")}
    work.write("ids.txt", "\n".join(sorted(tasks, reverse=True)))
    orders = [(), ("--shuffle", 7), ("--task_list_file", "ids.txt")]
    for n, order in enumerate(orders, 1):
        result = work.run("--shard", f"{n}/3", "--output_dir", n, *order)
        assert result.code == 0
        assert f"proctor merge {n} OTHERS --into" in result.out
    shares = [saved(work.path / str(n)) for n in (1, 2, 3)]
    assert ([*map(len, shares)], set().union(*shares)) == ([3, 3, 2], {*tasks})
    assert len(work.fake.requests) == 18
    assert "/2)" in work.proctor("score", "--submission_dir", 3, "--shard", "3/3").out


def test_the_limit_is_on_all_the_shards_together(work):
    tasks = work.tasks(9)
    for shard in ("1/2", "2/2"):
        work.run("--data_dir", tasks, "--limit", 4, "--shard", shard)
    assert saved(work.out) == {"t000", "t001", "t002", "t003"}


@pytest.mark.parametrize("shard", ["0/2", "3/2", "2", "a/b", "1/0", "1/2/3", "1/9"])
def test_a_shard_that_cannot_be_is_refused(work, shard):
    result = work.run("--shard", shard)
    assert (result.code, work.fake.requests) == (2, [])
    assert "--shard" in result.err
