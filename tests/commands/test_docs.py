from proctor.commands.reference import reference
from tests.support import ROOT


def test_the_flag_reference_is_current():
    assert (ROOT / "docs/flags.md").read_text(encoding="utf-8") == reference(), "run make docs"
