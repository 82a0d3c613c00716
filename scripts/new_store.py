"""Rewrites the SQL that makes a new SQLite store, from the migrations. Run it after adding one."""

from sqlalchemy import create_engine

from assay.store import migrations


def as_migrated() -> str:
    with create_engine("sqlite://").begin() as connection:
        migrations.run_alembic(connection)
        _begin, *statements, _commit = connection.connection.driver_connection.iterdump()
    lines = "\n".join(["-- Written by scripts/new_store.py from the migrations.", *statements]).splitlines()
    return "".join(f"{line.rstrip()}\n" for line in lines)


if __name__ == "__main__":
    migrations.NEW_SQLITE_STORE.write_text(as_migrated(), encoding="utf-8")
