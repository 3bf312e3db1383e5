"""The CPU kernel and the compiled cascade against their definitions."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pynq_cpsos.ert.cpu import predict_trees
from pynq_cpsos.ert.known_answers import check
from tests.ert.stages import stages


@given(stages())
def test_a_stage_adds_the_chosen_leaves_in_tree_order(stage):
    predict_trees(*stage.arguments)
    assert stage.sums.tobytes() == stage.expected.tobytes()


@given(st.sampled_from([-128, 127]), st.sampled_from([1, 255, 257, 4096]))
def test_extreme_codes_do_not_wrap(code, trees):
    splits, leaves = np.zeros(4 * trees, np.int32), np.full(2 * trees * 16, code, np.int8).view(np.uint32)
    sums = np.zeros((1, 16), np.float32)
    predict_trees(0, splits, leaves, np.zeros((1, 4), np.int32), sums, 1, 1, 0, trees, 1, 4, 16)
    assert np.all(sums == code * trees)


def test_the_cascade_gives_its_known_answers():
    assert "4 models" in check("cpu")
