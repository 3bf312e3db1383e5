import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pynq_cpsos.errors import UnavailableError
from pynq_cpsos.ntt.gateware import simulation
from pynq_cpsos.ntt.gateware.cache import cached


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CPSOS_CACHE", str(tmp_path))


def test_a_file_is_made_once_however_many_ask_at_once():
    made = []

    def make(path):
        made.append(path)
        path.write_text("half")
        time.sleep(0.05)
        path.write_text("whole")

    with ThreadPoolExecutor(4) as pool:
        texts = list(pool.map(lambda _: cached("x.v", 1, make, "").read_text(), range(4)))
    assert (texts, len(made)) == (["whole"] * 4, 1)
    cached("x.v", 2, make, "")
    assert len(made) == 2


def test_an_interrupted_build_leaves_nothing_to_be_mistaken_for_a_whole_one():
    def interrupted(path):
        path.write_text("half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("x.v", 1, interrupted, "")
    assert cached("x.v", 1, lambda path: path.write_text("whole"), "").read_text() == "whole"


def test_a_missing_tool_is_named_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UnavailableError, match="apt-get install verilator"):
        simulation.load_bench.__wrapped__()
    assert not list(tmp_path.rglob("*.v"))
