"""Arrays that are kept on disk."""

import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from undercut.core import scratch


@given(st.lists(st.integers(0, 20), min_size=1), st.integers(1, 30))
def test_parts_of_any_length_join_as_in_memory(lengths, chunk_rows):
    parts = [np.random.default_rng(at).random((rows, 2)) for at, rows in enumerate(lengths)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scratch, "CHUNK_ROWS", chunk_rows)
        whole = scratch.concatenate(parts)
        chosen = whole[:, 0] > 0.5
        assert np.array_equal(scratch.take(whole, chosen), np.concatenate(parts)[chosen])
        assert np.array_equal(scratch.flatnonzero(chosen), np.flatnonzero(chosen))


def resident_bytes(array):
    """Of the mapping that holds it."""
    entry = Path("/proc/self/smaps").read_text().partition(f"\n{array.ctypes.data:x}-")[2]
    return 1024 * int(entry.partition("Rss:")[2].split()[0])


@pytest.mark.skipif(not Path("/proc/self/smaps").exists(), reason="needs Linux")
def test_a_long_array_leaves_memory_and_keeps_what_was_written_to_it():
    array = scratch.full(5_000_000, 1, np.int64)
    array += 1
    deadline = time.monotonic() + 60
    while resident_bytes(array) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert resident_bytes(array) == 0
    assert array.sum() == 10_000_000
