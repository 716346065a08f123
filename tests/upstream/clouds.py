"""What AWS and Google check, written from their specifications and without their libraries."""

import hashlib
import hmac
import json
import re
from urllib.parse import quote

AWS = {"AWS_ACCESS_KEY_ID": "AKIDEXAMPLE0000", "AWS_SECRET_ACCESS_KEY": "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY"}


def signed_scope(headers, path, body, secret=AWS["AWS_SECRET_ACCESS_KEY"]):
    """Checks a POST's Signature Version 4, and returns its region and service."""
    pattern = r"AWS4-HMAC-SHA256 Credential=\w+/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    scope, names, signature = re.fullmatch(pattern, headers["authorization"]).groups()
    assert {name.lower() for name in headers if name.lower().startswith("x-amz-")} | {"host"} <= set(names.split(";"))
    lines = "".join(f"{name}:{headers[name]}\n" for name in names.split(";"))
    request = "\n".join(["POST", quote(path), "", lines, names, hashlib.sha256(body).hexdigest()])
    text = "\n".join(["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, hashlib.sha256(request.encode()).hexdigest()])
    key = f"AWS4{secret}".encode()
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    assert key.hex() == signature
    return tuple(scope.split("/")[1:3])


def google_login(fake, folder, monkeypatch, **more):
    """Sets default credentials that get `ya29.token-1`, `-2`, … from the fake."""

    def issue(seen):
        assert b"refresh_token=refresh-secret" in seen.raw
        count = sum(lookup.path == "/token" for lookup in fake.lookups)
        return {"access_token": f"ya29.token-{count}", "expires_in": 3600}

    fake.serve("/oauth/token", issue)
    # The library sends an `authorized_user` to Google whatever the file says; this kind names its own server.
    login = {"type": "external_account_authorized_user", "audience": "//test", "token_url": f"{fake.url}/oauth/token"}
    login |= {"refresh_token": "refresh-secret", "client_id": "id", "client_secret": "client-secret", **more}
    (folder / "google.json").write_text(json.dumps(login))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(folder / "google.json"))
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "mine")
