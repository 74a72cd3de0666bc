"""pyproject.toml gives lower bounds, and constraints.txt the versions that are tested."""

import re
import tomllib
from itertools import chain

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PROJECT = PYPROJECT["project"]
DEPENDENCIES = list(chain(PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()))
CONSTRAINTS = (ROOT / "constraints.txt").read_text().splitlines()


def test_each_dependency_has_a_lower_bound_that_make_test_lowest_can_read():
    assert [d for d in DEPENDENCIES if not re.fullmatch(r"[a-z0-9-]+>=[0-9.]+(;.*)?", d)] == []


def test_the_constraints_are_exact_versions_and_name_no_registry():
    assert [c for c in CONSTRAINTS if not re.fullmatch(r"[a-z0-9-]+==[\w.]+( ; [^/]*)?", c)] == []


def test_the_constraints_cover_each_dependency_within_its_bounds():
    pins = [line.split(" ;")[0].split("==") for line in CONSTRAINTS]
    for wanted in map(Requirement, DEPENDENCIES + PYPROJECT["dependency-groups"]["dev"]):
        versions = [version for name, version in pins if name == canonicalize_name(wanted.name)]
        assert versions, f"constraints.txt lacks {wanted}: run `make constraints`"
        assert all(v in wanted.specifier for v in versions), f"{wanted}: run `make constraints`"
