"""A function's hash follows the constants that it names, though large ones are hashed once."""

import hashlib
import os

from proctor.core.code import hash_function
from proctor.core.hashing import LARGE_FILE, digest, fingerprint


def naming(constant):
    names = {"CORPUS": constant}
    exec("def search(): return CORPUS", names)
    return names["search"]


def test_a_hash_follows_a_constant_that_is_replaced_or_changed_inside():
    assert hash_function(naming(("a", "b"))) == hash_function(naming(tuple("ab")))
    assert hash_function(naming((1,))) != hash_function(naming((True,)))
    rows = ({"text": "a"},)
    before = hash_function(naming(rows))
    rows[0]["text"] = "b"
    assert hash_function(naming(rows)) != before


def test_a_large_file_is_hashed_by_its_content_after_each_edit(tmp_path):
    file = tmp_path / "corpus"
    for day, letter in enumerate([b"a", b"b"]):
        file.write_bytes(letter * LARGE_FILE)
        os.utime(file, (day * 86_400, day * 86_400))
        expected = digest(hashlib.sha256(letter * LARGE_FILE).hexdigest())
        assert fingerprint(file) == fingerprint(file) == expected
