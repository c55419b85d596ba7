import pytest

from hopspec_gateway import log
from tests.gateway.rig import rigged


@pytest.fixture
def crashes(monkeypatch):
    """The exceptions that the gateway did not expect. A test that leaves any fails."""
    found = []
    monkeypatch.setattr(log, "crash", found.append)
    yield found
    for error in found:
        raise error


@pytest.fixture
async def rig(tmp_path, crashes, caplog):
    async with rigged(tmp_path / "state") as rig:
        yield await rig.start()
    assert not caplog.get_records("call")
