from tests.faults.conftest import world  # noqa: F401
