import os

import pytest

from tests.policies import engines


@pytest.fixture(scope="session", params=["duckdb", "postgres"])
def engine(request):
    if request.param == "duckdb":
        yield engines.DuckDB()
        return
    if not engines.postgres_programs() and not os.environ.get("FAIRPOST_TEST_POSTGRES"):
        pytest.skip("PostgreSQL's server is not installed")
    with engines.postgres() as server:
        yield server
