"""Against the verdicts of two other judges, on 616 programs for 60 training problems.

They are 186 human solutions, 120 wrong variants and 310 programs by models. The reference is
hendrycks/apps at 362aedc. The control runs a program as a script, and compares tokens in order.
All four verdicts agree on 566 programs. These are the others:

                                                        strict  legacy  reference  control
    21 correct, under a main guard                      pass    pass    fail       pass
     1 correct, and calls os.getcwd                     pass    pass    fail       pass
     1 correct, with fractions.gcd and a bare return    pass    pass    fail       fail
     7 correct, with a top-level return or nonlocal     pass    pass    pass       fail
     8 human, in another order where any is allowed     fail    pass    pass       fail
     1 returns 0 where false is expected                fail    pass    pass       pass
    11 under a main guard, in another order or number   fail    pass    fail       fail

Patched to run main guards, the reference passes the last eleven too, though seven are wrong.
"""

import json

import pytest

from tests.support import SHARED, needs_sandbox, needs_shared

DATA = SHARED.parent / "apps"
pytestmark = [needs_shared, needs_sandbox, pytest.mark.slow]

NEED_A_FUNCTION_BODY = {(2028, 1), (2028, 2), (2028, 3), (2038, 0), (2043, 1), (2050, 1)}
NEED_A_FUNCTION_BODY |= {(2287, 2), (2362, 2)}
ENDLESS = {2376, 2377, 2287, 23, 4184, 2394, 1628}
"""Some models' programs for these run out of time on test after test, which takes minutes."""


def rows(name):
    lines = (DATA / f"{name}.jsonl").read_text().splitlines()
    return {(r["problem_id"], r["candidate_index"]): r for r in map(json.loads, lines)}


@pytest.mark.parametrize(
    ("prefix", "unlike_control", "unlike_reference"),
    [("", NEED_A_FUNCTION_BODY | {(2401, 5)}, {(40, 3), (2028, 3)}), ("model_", set(), set())],
)
def test_every_program_that_ends(work, prefix, unlike_control, unlike_reference):
    control, reference = rows(f"{prefix}control_verdicts"), rows(f"{prefix}reference_verdicts")
    programs = {
        key: row
        for key, row in rows(f"{prefix}candidates").items()
        if key[0] not in ENDLESS or control[key]["all_pass"] or not prefix
    }
    work.write("in.jsonl", "\n".join(map(json.dumps, programs.values())))
    work.proctor("judge", "in.jsonl", "--data_dir", DATA, "--output", "out.json")
    ours = {"strict": {}, "legacy": {}}
    for item in json.loads((work.path / "out.json").read_text()):
        keys = [key for key in programs if key[0] == int(item["id"])]
        for name, passes in ours.items():
            res = item[name]["res"]
            passes.update(zip(keys, res if isinstance(res, list) else [res], strict=True))
    guarded = {k: r.get("all_pass_name_rewrite", r["all_pass"]) for k, r in reference.items()}
    assert len(ours["strict"]) == len(programs) > 260
    assert {k for k in programs if ours["strict"][k] != control[k]["all_pass"]} == unlike_control
    assert {k for k in programs if ours["legacy"][k] != guarded[k]} == unlike_reference
