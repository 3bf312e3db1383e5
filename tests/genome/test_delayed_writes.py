import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import ROOT


@pytest.mark.skipif(shutil.which("g++") is None, reason="g++ is not installed")
def test_the_update_loop_never_reads_its_own_writes(tmp_path):
    source, program = Path(__file__).with_name("delayed_writes.cpp"), tmp_path / "delayed"
    folders = [f"-I{ROOT / 'hls'}", f"-I{ROOT / 'hls' / 'genome'}"]
    subprocess.run(["g++", "-std=c++14", "-O1", *folders, source, "-o", program], check=True)
    in_one_loop, across_loops = map(int, subprocess.check_output([program]).split())
    assert in_one_loop == 0
    assert across_loops > 0  # the model does see a real dependence
