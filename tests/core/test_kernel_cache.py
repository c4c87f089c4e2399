"""A kernel that is loaded from the cache works, though most of numba has not been imported."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import numpy as np
from undercut.core.arrays import kernel

@kernel
def work(values):
    return len(set([str(int(one)) for one in values])) + np.sort(values)[0]

print(work(np.array([3.0, 2.0, 3.5])), len(work.stats.cache_hits))
"""


@pytest.mark.slow
def test_a_cached_kernel_can_allocate_and_hash(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    runs = [subprocess.check_output([sys.executable, script], env=variables).split() for _ in range(2)]
    assert runs == [[b"4.0", b"0"], [b"4.0", b"1"]]
