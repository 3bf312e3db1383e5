import pytest

from pynq_cpsos.genome.database import GenomeDatabase
from pynq_cpsos.genome.evaluation import Trial
from pynq_cpsos.genome.synthetic import synthetic_genomes


@pytest.fixture(scope="session")
def genomes():
    return synthetic_genomes(5, 80_000)


@pytest.fixture(scope="session")
def trial(genomes):
    return Trial.split(genomes, 2000, reads_each=30)


@pytest.fixture(scope="session")
def database(trial):
    return GenomeDatabase.train(trial.training)
