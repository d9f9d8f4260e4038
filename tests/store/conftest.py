import pytest

from support.backends import Postgres


@pytest.fixture(scope="session")
def postgres():
    """One server for all of the store's tests. Each test has a database of its own."""
    with Postgres() as server:
        yield server


@pytest.fixture(autouse=True, params=["sqlite", "postgresql"])
def database(request, monkeypatch):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
    monkeypatch.setenv("TILTYARD_DATABASE", url or "")
    return url


@pytest.fixture(autouse=True)
def quick_sqlite():
    """Overrides the shortcuts of `support.fixtures`: here the store is migrated and opened as for a user."""
