import pytest

from tests.plugin.project import Project


@pytest.fixture(scope="session")
def bytecode(tmp_path_factory):
    """One cache for all the processes of these tests, which would otherwise each compile the harness."""
    return tmp_path_factory.mktemp("bytecode")


@pytest.fixture
def project(tmp_path, bytecode):
    (tmp_path / "repo").mkdir()
    return Project(tmp_path / "repo", bytecode)
