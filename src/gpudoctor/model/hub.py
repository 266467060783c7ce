"""A repository on the Hub, read by range requests within one time limit.

The Hub's client library takes its settings from this process's environment when it is imported,
and retries for minutes. Here the settings are the launch's own, and the wait is bounded.
"""

import json
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from http.client import HTTPException
from typing import Any, TypeVar
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from gpudoctor.base.files import MAX_BYTES
from gpudoctor.base.units import MIB
from gpudoctor.model import hub_cache
from gpudoctor.model.sources import Unavailable
from gpudoctor.model.types import Model, Reason

T = TypeVar("T")

DEFAULT_ENDPOINT = "https://huggingface.co"
ANSWER_SECONDS = 10.0  # for each answer to begin
TOTAL_SECONDS = 40.0  # for everything about one repository
RETRY_SECONDS = 0.5
THREADS = 16
PAGE_ENTRIES = 1000


class _KeepTokenAtHome(HTTPRedirectHandler):
    """Large files are redirected to a storage host, which must not get the token."""

    def redirect_request(self, req: Request, *args: Any, **kwargs: Any) -> Request | None:
        new = super().redirect_request(req, *args, **kwargs)
        if new and urlsplit(new.full_url)[:2] != urlsplit(req.full_url)[:2]:
            new.remove_header("Authorization")
        return new


class Repository:
    def __init__(self, hub_id: str, revision: str | None, endpoint: str, token: str | None) -> None:
        self.hub_id, self.revision = hub_id, revision or "main"
        self._endpoint, self._token = endpoint.rstrip("/"), token
        self._opener = build_opener(_KeepTokenAtHome)
        self._deadline = time.monotonic() + TOTAL_SECONDS
        about = self._about(f"revision/{quote(self.revision, safe='')}?blobs=true")
        try:
            self.commit = str(about["sha"])
            self.restricted = bool(about.get("gated") or about.get("private"))
            self.files = self._sizes(about["siblings"])
        except (LookupError, TypeError, ValueError, OverflowError):
            raise self._trouble("did not list the repository's files") from None

    def _sizes(self, siblings: list[dict[str, Any]]) -> dict[str, int]:
        if all("size" in file for file in siblings):
            return {str(file["rfilename"]): int(file["size"]) for file in siblings}
        tree = self._about(f"tree/{quote(self.commit, safe='')}?recursive=true")  # on a mirror
        if len(tree) >= PAGE_ENTRIES:
            raise ValueError
        return {str(file["path"]): int(file["size"]) for file in tree if file["type"] == "file"}

    def size(self, name: str) -> int | None:
        return self.files.get(name)

    def read(self, name: str, start: int, length: int) -> bytes:
        if not length:
            return b""
        path = f"{self.hub_id}/resolve/{quote(self.commit, safe='')}/{quote(name)}"
        data = self._get(path, start, length, {"Range": f"bytes={start}-{start + length - 1}"})
        if len(data) < length:
            raise self._trouble(f"broke off while sending {name}")
        return data

    def each(self, work: Callable[[str], T], names: Sequence[str]) -> Iterable[T]:
        """Daemon threads do the work, so that even a stuck name lookup cannot hold us up."""
        queue, results = iter(enumerate(names)), dict[int, T]()
        errors: list[Exception] = []

        def worker() -> None:
            try:
                for position, name in queue:
                    if errors:
                        return
                    results[position] = work(name)
            except Exception as error:
                errors.append(error)

        threads = [threading.Thread(target=worker, daemon=True) for _ in names[:THREADS]]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(max(self._deadline - time.monotonic(), 0))
        if len(results) < len(names):
            errors.append(self._trouble(f"was too slow: no full answer in {TOTAL_SECONDS:g} s"))
            raise errors[0]
        return [results[position] for position in range(len(names))]

    def _about(self, route: str) -> Any:
        path = f"api/models/{self.hub_id}/{route}"
        [body] = self.each(lambda path: self._get(path, 0, MAX_BYTES, {}), [path])
        try:
            return json.loads(body)
        except (ValueError, RecursionError):
            raise self._trouble("did not answer as a model hub does") from None

    def _get(
        self, path: str, start: int, most: int, headers: Mapping[str, str], retry: bool = True
    ) -> bytes:
        token = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        try:
            request = Request(
                f"{self._endpoint}/{path}", headers={"User-Agent": "gpudoctor", **token, **headers}
            )
            with self._opener.open(request, timeout=ANSWER_SECONDS) as reply:
                if reply.status == 206 or not start:
                    return bytes(reply.read(most))
                if start > MIB:
                    raise self._trouble("ignores range requests")
                return bytes(reply.read(start + most)[start:])
        except HTTPError as error:
            error.close()
            if retry and (error.code == 429 or error.code >= 500):
                time.sleep(RETRY_SECONDS)
                return self._get(path, start, most, headers, retry=False)
            raise self._refusal(error, listing=not headers) from None
        except ValueError:  # its text could quote the token
            raise self._trouble("cannot be asked: HF_ENDPOINT or the token is malformed") from None
        except (OSError, HTTPException) as error:
            raise self._trouble(f"cannot be reached ({getattr(error, 'reason', error)})") from None

    def _refusal(self, error: HTTPError, listing: bool) -> Unavailable:
        code, said = error.headers.get("X-Error-Code"), error.headers.get("X-Error-Message", "")
        if code == "GatedRepo":
            if self._token:
                return Unavailable("gated", "token", f"the token has no access to {self.hub_id}")
            return Unavailable(
                "gated", "repository", f"{self.hub_id} is gated, and no token is set"
            )
        if code == "RevisionNotFound":
            return Unavailable(
                "missing", "revision", f"{self.hub_id} has no revision {self.revision}"
            )
        if error.code == 401 and self._token and ("credentials" in said or "expired" in said):
            return Unavailable("gated", "token", "the Hub rejects the token as invalid or expired")
        if code == "RepoNotFound" or (listing and error.code in (401, 404) and said):
            detail = f"the Hub has no repository {self.hub_id}, or it is private"
            return Unavailable("missing", "repository", detail)
        if error.code == 429:
            return self._trouble("is throttling requests (HTTP 429)")
        if error.code in (401, 403, 404):
            doubt = "the name may be misspelt, or a mirror or proxy may not carry it"
            return self._trouble(f"refuses {self.hub_id} (HTTP {error.code}): {doubt}", "refused")
        return self._trouble(f"answers with HTTP {error.code}")

    def _trouble(self, what: str, reason: Reason = "hub") -> Unavailable:
        host = self._endpoint.rpartition("@")[2].rpartition("//")[2]
        return Unavailable("unreachable", reason, f"the Hub at {host} {what}")


def repository(model: Model, env: Mapping[str, str]) -> tuple[Repository, str]:
    """The model's repository, and what the Hub said against the token, if anything."""
    place = (str(model.hub_id), model.revision, env.get("HF_ENDPOINT") or DEFAULT_ENDPOINT)
    try:
        return Repository(*place, hub_cache.token(env)), ""
    except Unavailable as error:
        if error.reason != "token":
            raise
        return Repository(*place, None), str(error)  # a stale token must not hide a public model
