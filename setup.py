"""Maps hls/, overlays/ and notebooks/ into the wheel. Everything else is in pyproject.toml."""

from setuptools import find_packages, setup

MAPPED = {f"pynq_cpsos.{folder}": folder for folder in ("hls", "overlays", "notebooks")}

setup(
    packages=[*find_packages(include=["pynq_cpsos*"]), *MAPPED],
    package_dir={"pynq_cpsos": "pynq_cpsos", **MAPPED},
    include_package_data=False,
    package_data={"": ["**/*"]},
    exclude_package_data={"": ["*.pyc", "*.nbi", "*.nbc", "*-checkpoint.ipynb"]},
)
