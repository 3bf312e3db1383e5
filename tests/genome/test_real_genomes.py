"""Trained on the first 300 kb of eleven real genomes, and tested on the next 100 kb."""

import numpy as np
import pytest

from pynq_cpsos import SOMOverlay
from pynq_cpsos.genome.database import GenomeDatabase
from pynq_cpsos.genome.evaluation import MarkovBaseline, Trial, read_genomes
from tests.support import needs_pynq, shared_data


def species(label):
    return label.split("_")[0]


@pytest.fixture(scope="module")
def trials():
    genomes = read_genomes(sorted(shared_data("genomes").glob("*.fa.gz")))
    return {length: Trial.split(genomes, length) for length in (1000, 10_000)}


@pytest.fixture(scope="module")
def real(trials):
    return GenomeDatabase.train(trials[1000].training)


def error(database, trial):
    return trial.error(database.identify(trial.reads).labels, species)


def test_species_error(real, trials):
    assert error(real, trials[10_000]) <= 6
    trial = trials[1000]
    markov = trial.error(MarkovBaseline(trial.training).labels(trial.reads), species)
    assert 17 < markov < 21
    assert error(real, trial) <= markov + 3


def test_fp8_is_within_a_point_of_fp32(real, trials):
    narrow = GenomeDatabase.train(trials[1000].training, precision="fp8")
    for trial in trials.values():
        assert abs(error(narrow, trial) - error(real, trial)) <= 1


def test_species_with_no_relative_in_the_database_are_unknown(trials):
    trial, absent = trials[10_000], ["akkermansia_baa835", "cdiphtheriae_nctc11397", "hpylori_g27"]
    database = GenomeDatabase.train({k: v for k, v in trial.training.items() if k not in absent})
    labels, truth = np.array(database.identify(trial.reads).labels), np.array(trial.truth)
    for label in absent:
        assert np.mean(labels[truth == label] == "unknown") > 0.7


@needs_pynq
def test_emu_gives_the_same_labels(real, trials):
    reads = trials[1000].reads
    with SOMOverlay("emu") as som:
        assert list(real.identify(reads, som=som)) == list(real.identify(reads))
