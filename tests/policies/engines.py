"""Real engines. `run(query, rows)` gives the query's result on `rows` as the table "scored"."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

POSTGRES_TYPES = {
    pa.float64(): "float8",
    pa.float32(): "float4",
    pa.int64(): "bigint",
    pa.int32(): "integer",
    pa.bool_(): "boolean",
    pa.date32(): "date",
    pa.string(): "text",
}


class Connected:
    def execute(self, statement):
        cursor = self.connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


class DuckDB(Connected):
    dialect = "duckdb"

    def __init__(self):
        self.connection = duckdb.connect(config={"threads": 1})

    def run(self, query, rows, table="scored"):
        self.connection.from_arrow(rows).create_view("given")
        self.connection.execute(f"CREATE OR REPLACE TABLE {table} AS SELECT * FROM given")
        return listed(self.connection.execute(query))


class Postgres(Connected):
    dialect = "postgres"

    def __init__(self, connection):
        self.connection = connection

    def run(self, query, rows, table="scored"):
        from psycopg.sql import Identifier

        columns = ", ".join(
            f"{Identifier(f.name).as_string()} {typed(f.type)}" for f in rows.schema
        )
        with self.connection.transaction(force_rollback=True), self.connection.cursor() as cursor:
            cursor.execute(f"CREATE TABLE {table} ({columns})")
            with cursor.copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows.to_pylist():
                    copy.write_row(list(row.values()))
            return listed(cursor.execute(query))


def typed(kind):
    if pa.types.is_list(kind):
        return f"{typed(kind.value_type)}[]"
    if pa.types.is_decimal(kind):
        return f"numeric({kind.precision}, {kind.scale})"
    return POSTGRES_TYPES[kind]


def listed(cursor):
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]


def postgres_programs():
    """The folder of the server's programs, which Debian keeps off the path."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return next((Path(path).parent for path in found if path), None)


@contextmanager
def postgres():
    """A server of its own, in a temporary folder, that listens only on a socket there."""
    import psycopg

    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            command = [postgres_programs() / program, "--pgdata", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, capture_output=True)

        call("initdb", "--no-sync", "--username=tests", "--encoding=UTF8", "--locale=C.UTF-8")
        options = f"-c listen_addresses='' -c unix_socket_directories='{folder}' -c fsync=off"
        call(
            "pg_ctl", "start", "--wait", "--log", f"{folder}/log", "--options", f"{options} -p 5432"
        )
        try:
            with psycopg.connect(host=folder, port=5432, user="tests", dbname="postgres") as link:
                yield Postgres(link)
        finally:
            call("pg_ctl", "stop", "--mode=immediate")
