import os
import tempfile
from pathlib import Path

import pytest

from proctor.core.reads import Reads, edited, watching


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="there is no /dev/shm")
def test_a_prompt_in_shared_memory_is_watched_and_a_device_is_not():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        prompt = Path(folder, "prompt.txt")
        prompt.write_text("Add.")
        os.utime(prompt, (1, 1))
        reads = Reads()
        with watching(reads):
            prompt.read_text()
            Path(os.devnull).read_text()
        prompt.write_text("Subtract.")
        assert [*edited(reads.files)] == reads.unsaved == [str(prompt)]
