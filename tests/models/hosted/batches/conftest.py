import pytest

from calibrant._models.hosted.batches import api, jobs, rounds
from tests.batching import varied
from tests.loopback_batches import BatchServer


@pytest.fixture
def server(workdir, monkeypatch):
    for name in ("OPENAI_API_KEY", "AZURE_API_KEY"):
        monkeypatch.setenv(name, "sk-loopback-0123456789abcdef")
    # litellm makes a client for each request to these routes, and each would read every certificate.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(workdir))
    monkeypatch.setattr(rounds, "FIRST_PAUSE", 0.01)
    monkeypatch.setattr(api, "IMPORT_PAUSE", 0)
    monkeypatch.setattr(jobs, "SETTLE_SECONDS", 0.05)
    with BatchServer() as running:
        running.answer = varied
        yield running
