import os

from hypothesis import HealthCheck, settings

from tests.support import DATA, ROOT

# Tests leave the user's cache alone, and share one of their own between runs.
os.environ.setdefault("CPSOS_CACHE", str(ROOT / "build" / "test-cache"))
if (DATA / "models").is_dir():
    os.environ.setdefault("CPSOS_MODELS", str(DATA / "models"))

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
