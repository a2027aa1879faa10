import pytest

from craze.llm.auth.account import Account
from tests.support.issuer import Issuer


@pytest.fixture
def issuer(monkeypatch):
    with Issuer() as issuer:
        for name, value in issuer.env.items():
            monkeypatch.setenv(name, value)
        yield issuer


@pytest.fixture
def account(home):
    return Account(home / ".craze" / "native")
