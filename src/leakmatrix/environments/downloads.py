"""Plain downloads, checked against their digest."""

import hashlib
import time

import requests

from leakmatrix import secret
from leakmatrix.errors import BuildError

_TRIES = 3


def download(url: secret.Text, sha256: str | None = None) -> bytes:
    for attempt in range(_TRIES):
        time.sleep(attempt)
        try:
            response = requests.get(secret.reveal(url), timeout=60)
            response.raise_for_status()
        except requests.RequestException as error:
            problem = str(error)
            continue
        if not sha256 or hashlib.sha256(response.content).hexdigest() == sha256:
            return response.content
        problem = "its contents do not have the expected digest"
    raise BuildError(f"cannot download {str(url).rpartition('/')[2]}", problem)
