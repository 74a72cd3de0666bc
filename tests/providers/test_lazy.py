import subprocess
import sys
from unittest import mock

import pytest

from proctor.providers.lazy import on_demand

NAMES = """
import sys
{first}
import openai

print("Types loaded:", "openai.types.responses.response" in sys.modules)
from openai.types.responses import Response
print(Response.model_json_schema()["title"], openai.types.chat.ChatCompletion.__name__)
for name in ("openai.types", "openai.types.chat", "openai.types.shared"):
    public = {{}}
    exec(f"from {{name}} import *", public)
    print(sorted((k, v.__module__) for k, v in public.items() if isinstance(v, type)))
print(type(openai.OpenAI(api_key="dummy").responses))
"""


def test_the_sdks_types_are_left_unloaded_and_other_code_still_finds_them():
    lazy, usual = (
        subprocess.check_output([sys.executable, "-c", NAMES.format(first=first)], text=True)
        for first in ("import proctor.providers.openai_chat", "")
    )
    assert lazy.splitlines()[0] == "Types loaded: False"
    assert lazy.splitlines()[1:] == usual.splitlines()[1:]


@pytest.fixture
def package(tmp_path, monkeypatch):
    (tmp_path / "vendor").mkdir()
    (tmp_path / "vendor/one.py").write_text("A = 1")
    monkeypatch.syspath_prepend(tmp_path)

    def load(source):
        (tmp_path / "vendor/__init__.py").write_text(source)
        with on_demand("vendor"):
            return __import__("vendor")

    yield load
    for name in ("vendor", "vendor.one"):
        sys.modules.pop(name, None)


def test_a_name_is_imported_on_its_first_use(package):
    vendor = package("from .one import A as B")
    assert "B" in dir(vendor) and not hasattr(vendor, "A") and "vendor.one" not in sys.modules
    assert vendor.B == 1


def test_a_submodule_is_found_without_being_imported_first(package):
    vendor = package("")
    assert vendor.one.A == 1 and not hasattr(vendor, "other.one")


def test_a_patch_ends_with_its_block(package):
    vendor = package("from .one import A")
    with mock.patch("vendor.one.A", 2):
        assert vendor.A == 2
    assert vendor.A == 1


@pytest.mark.parametrize("source", ["from .one import *", "from .one import A\nB = 2"])
def test_a_package_that_does_more_than_re_export_names_is_run(package, source):
    assert vars(package(source))["A"] == 1
