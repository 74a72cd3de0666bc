import sys

import pytest

from tests.record.quiz import Quiz


@pytest.fixture
def quiz(work, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    return Quiz(work)
