"""Verifies the OpenID token that says who signed in. It stands alone as PyJWT is slow to import."""

from typing import Any, NamedTuple

import jwt

from craze.llm.auth.issuer import StepFailed

_CLOCK_SKEW_SECONDS = 60
_CHECKS: dict[type[Exception], str] = {
    jwt.InvalidIssuerError: "iss",
    jwt.InvalidAudienceError: "aud",
    jwt.ExpiredSignatureError: "exp",
}


class IdClaims(NamedTuple):
    subject: str
    email: str


def verify(token: str, key_set: object, *, issuer: str, client_id: str, nonce: str) -> IdClaims:
    """Check the token and return its claims. Raises `StepFailed`, which names the failed check."""
    try:
        claims = jwt.decode(
            token,
            _signing_key(token, key_set),
            algorithms=["RS256"],
            issuer=issuer,
            audience=client_id,
            leeway=_CLOCK_SKEW_SECONDS,
            options={"require": ["iss", "aud", "exp"], "verify_iat": False},
        )
    except jwt.MissingRequiredClaimError as error:
        raise _failed(error.claim) from None
    except (jwt.PyJWTError, ValueError, TypeError, KeyError) as error:
        raise _failed(_CHECKS.get(type(error), "signature")) from None
    if claims.get("nonce") != nonce:
        raise _failed("nonce")
    if not claims.get("sub"):
        raise _failed("subject")
    email = claims.get("email")
    return IdClaims(claims["sub"], email if isinstance(email, str) else "")


def _signing_key(token: str, key_set: object) -> Any:
    wanted = jwt.get_unverified_header(token).get("kid")
    match key_set:
        case {"keys": list(keys)}:
            for key in keys:
                if isinstance(key, dict) and wanted in (None, key.get("kid")):
                    return jwt.PyJWK(key, "RS256").key
    raise _failed("signature")


def _failed(check: str) -> StepFailed:
    return StepFailed("id_token", "id_token", f"it failed the {check} check", check=check)
