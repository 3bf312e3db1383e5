"""NIST's ACVP cases for ML-DSA, through dilithium-py as docs/ml_dsa.py sets it up."""

import json
import runpy

import pytest

from tests.ntt.definitions import BACKENDS, open_overlay
from tests.support import ROOT, run_python, shared_data

library = pytest.importorskip("dilithium_py.ml_dsa")
EXAMPLE = ROOT / "docs" / "ml_dsa.py"
ml_dsa_on = runpy.run_path(EXAMPLE)["ml_dsa_on"]


@pytest.fixture(params=BACKENDS)
def ntt(request):
    with open_overlay(request.param) as overlay:
        yield overlay


def cases(mode, ntt):
    """Each case's scheme and its fields, its group's included, with hexadecimal ones as bytes."""
    for group in json.loads(shared_data(f"ntt/ML-DSA-{mode}-FIPS204.json").read_text())["testGroups"]:
        scheme = ml_dsa_on(ntt, group["parameterSet"].replace("-", "_"))
        for case in (group | test for test in group["tests"]):
            binary = case.keys() & {"seed", "pk", "sk", "message", "signature", "rnd"}
            yield scheme, case | {name: bytes.fromhex(case[name]) for name in binary}


def test_key_generation(ntt):
    passed = [
        scheme.key_derive(case["seed"]) == (case["pk"], case["sk"]) for scheme, case in cases("keyGen", ntt)
    ]
    assert passed == [True] * 15


@pytest.mark.slow
def test_signing(ntt):
    passed = [
        scheme._sign_internal(case["sk"], case["message"], case.get("rnd", bytes(32))) == case["signature"]
        for scheme, case in cases("sigGen", ntt)
    ]
    assert passed == [True] * 24


def test_verification(ntt):
    passed = [
        scheme._verify_internal(case["pk"], case["message"], case["signature"]) == case["testPassed"]
        for scheme, case in cases("sigVer", ntt)
    ]
    assert passed == [True] * 24


def test_it_signs_as_the_library_does_with_none_of_its_arithmetic(ntt, monkeypatch):
    public_key, secret_key = library.ML_DSA_44.key_derive(bytes(32))
    signature = library.ML_DSA_44.sign(secret_key, b"message", deterministic=True)
    ring = library.ML_DSA_44.R
    monkeypatch.setattr(ring.element, "to_ntt", None)
    monkeypatch.setattr(ring.element_ntt, "from_ntt", None)
    monkeypatch.setattr(ring.element_ntt, "ntt_coefficient_multiplication", None)
    monkeypatch.setattr(library.ML_DSA_44.M.matrix_element, "__matmul__", None)
    scheme = ml_dsa_on(ntt, "ML_DSA_44")
    assert scheme.key_derive(bytes(32)) == (public_key, secret_key)
    assert scheme.sign(secret_key, b"message", deterministic=True) == signature


@pytest.mark.slow
def test_the_example_runs():
    assert run_python(EXAMPLE).endswith("The message verifies: True\nAnother message verifies: False\n")
