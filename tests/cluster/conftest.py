import pytest
from sqlalchemy import select

from assay import Lab

from support.machines import ChildProcesses


@pytest.fixture
def shared_store(project, new_postgres_database):
    project.configure(f'[databases]\ndefault = "{new_postgres_database()}"')


@pytest.fixture
def machines(shared_store, monkeypatch, tmp_path_factory):
    """`--executor ray` gets two nodes, whose workers are child processes."""
    children = ChildProcesses(tmp_path_factory.mktemp("workers"))
    monkeypatch.setattr("assay.cluster.ray_cluster.RayCluster", lambda address: children)
    yield children
    for child in children.started:
        child.clean_up()


@pytest.fixture
def rows(project):
    def read(table, **wanted):
        with Lab(project.root) as lab, lab.database.read() as connection:
            return connection.execute(select(table).filter_by(**wanted).order_by(*table.primary_key)).all()

    return read
