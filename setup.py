"""Ships expt/ inside the package, which pyproject.toml cannot say. All else is there."""

from setuptools import find_namespace_packages, setup

setup(
    packages=[*find_namespace_packages(include=["tell", "tell.*"], exclude=["*.__pycache__"]), "tell.expt"],
    package_dir={"tell": "tell", "tell.expt": "expt"},
)
