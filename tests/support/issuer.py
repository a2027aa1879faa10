"""ChatGPT's sign-in service on loopback. A code and a refresh token each work once."""

import base64
import hashlib
import itertools
import json
import threading
import time
from functools import cache
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.loopback import Loopback

CLIENT, SUBJECT, EMAIL = "client-issued-1", "subject-1", "you@example.com"
TOKEN_PATH = "/api/accounts/oauth/token"
PLAN_MODELS = {
    "models": [
        {"slug": "gpt-5.6-sol", "visibility": "list", "priority": 2},
        {"slug": "internal", "visibility": "hide", "priority": 0},
        {"slug": "future", "visibility": "list", "minimal_client_version": "0.1000.0"},
        {
            "slug": "gpt-6.1-sol",
            "visibility": "list",
            "priority": 1,
            "display_name": "Sol",
            "context_window": 272_000,
            "input_modalities": ["text", "image"],
            "supported_reasoning_levels": [{"effort": e} for e in ("low", "high", "ultra")],
            "default_reasoning_level": "high",
        },
    ]
}


@cache
def signing_key(_name="ours"):
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def query_of(address):
    return dict(parse_qsl(urlsplit(address).query))


class Issuer(Loopback):
    """It also lists the plan's models, unless a test points that at a `ModelServer`."""

    def __init__(self):
        super().__init__()
        self.env = {"CRAZE_TEST_CHATGPT_ISSUER": self.url, "CRAZE_TEST_CHATGPT_API": self.url}
        self.claims, self.granted, self.signer = {}, {}, "ours"
        """Changes to the id token, to the token reply, and to the key that signs."""
        self.answers = {}
        """For a path, the status and document to give instead."""
        self.on_refresh = lambda: None
        self.refreshes, self.revoked, self.secrets = [], [], []
        self._codes, self._live, self._numbers = {}, set(), itertools.count(1)
        self._lock = threading.Lock()

    def approve(self, address, **changes):
        """Play the browser: where it is sent back to. None removes a parameter."""
        asked, code = query_of(address), f"code-{next(self._numbers)}-secret"
        self._codes[code] = asked
        self.secrets += [code, asked["state"], asked["nonce"], asked["ext_agent_host_id"]]
        query = {"code": code, "state": asked["state"]}
        query |= {"client_id": CLIENT} if asked["client_id"] == "dynamic_agent_client" else {}
        kept = {name: value for name, value in (query | changes).items() if value is not None}
        return f"{asked['redirect_uri']}?{urlencode(kept)}"

    def sign_in(self, craze_home, *, expires_in=3600, **changes):
        """Leave the files of an earlier sign-in, whose access token is `access-token-0`."""
        self._live.add("refresh-token-0")
        client = {"client_id": CLIENT, "subject": SUBJECT, "email": EMAIL}
        client |= {"plan_usage": True, "notice_shown": True}
        tokens = {"access_token": "access-token-0", "refresh_token": "refresh-token-0"}
        tokens |= {"expires_at": time.time() + expires_in, "subject": SUBJECT, **changes}
        folder = craze_home / "native" / "auth"
        for each in (craze_home, folder.parent, folder):
            each.mkdir(0o700, exist_ok=True)
        (folder / "chatgpt-client.json").write_text(json.dumps({"version": 1, **client}))
        (folder / "chatgpt.json").write_text(json.dumps({"version": 1, **tokens}))

    def serve(self, exchange):
        path, form = urlsplit(exchange.path).path, dict(parse_qsl(exchange.body.decode()))
        if form.get("grant_type") == "refresh_token":
            self.refreshes.append(form["refresh_token"])
            self.on_refresh()
        with self._lock:
            answer = self.answers.get(path) or self._answer(path, form)
        exchange.answer(*answer)

    def _answer(self, path, form):
        if path == "/.well-known/openid-configuration":
            places = {"jwks_uri": "keys", "revocation_endpoint": "revoke"}
            return 200, {name: f"{self.url}/{place}" for name, place in places.items()}
        if path == "/keys":
            key = jwt.algorithms.RSAAlgorithm.to_jwk(signing_key("ours").public_key(), as_dict=True)
            return 200, {"keys": [{**key, "kid": "k1"}]}
        if path == "/models":
            return 200, PLAN_MODELS
        if form.get("client_id") != CLIENT:
            return 401, {"error": "invalid_client"}
        if path == "/revoke":
            self.revoked.append(form["token"])
            return 200, b""
        if form.get("resource") != "https://api.openai.com/v1":
            return 400, {"error": "invalid_target"}
        return self._exchange(form) if "code" in form else self._refresh(form["refresh_token"])

    def _exchange(self, form):
        asked = self._codes.pop(form["code"], {})
        challenge = base64.urlsafe_b64encode(
            hashlib.sha256(form["code_verifier"].encode()).digest()
        )
        proof = (challenge.decode().rstrip("="), form["redirect_uri"])
        if proof != (asked.get("code_challenge"), asked.get("redirect_uri")):
            return 400, {"error": "invalid_grant"}
        claims = {"iss": self.url, "aud": CLIENT, "sub": SUBJECT, "email": EMAIL}
        claims |= {"exp": time.time() + 600, "nonce": asked["nonce"], **self.claims}
        id_token = jwt.encode(claims, signing_key(self.signer), "RS256", headers={"kid": "k1"})
        return 200, {"id_token": id_token, "scope": asked["scope"], **self._tokens()}

    def _refresh(self, token):
        if token not in self._live:
            self._live.clear()
            return 400, {"error": {"code": "refresh_token_reused"}}
        self._live.remove(token)
        return 200, self._tokens()

    def _tokens(self):
        number = next(self._numbers)
        access, refresh = f"access-token-{number}", f"refresh-token-{number}"
        self._live.add(refresh)
        self.secrets += [access, refresh]
        tokens = {"access_token": access, "refresh_token": refresh, "token_type": "Bearer"}
        return {**tokens, "expires_in": 3600, **self.granted}
