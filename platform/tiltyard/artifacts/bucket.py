"""The objects under one prefix, on S3 or a server like it. Credentials and the endpoint are boto3's."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from tiltyard.errors import Fault, InputError, Outage
from tiltyard.files.locations import s3_prefix

PART_BYTES = 32 * 2**20
_CONCURRENT_FILES, _CONCURRENT_PARTS = 4, 8
_MAX_KEYS_PER_DELETE = 1000
_TRANSIENT_CODES = {"SlowDown", "RequestTimeout", "ConditionalRequestConflict", "ExpiredToken"}
_client_creation_lock = threading.Lock()


class ObjectInfo(NamedTuple):
    size: int
    etag: str


class Bucket:
    """An S3 client whose object names are relative to a prefix. Raises Fault, or Outage if transient."""

    def __init__(self, url: str) -> None:
        try:
            self.url = s3_prefix(url)
        except ValueError as error:
            raise InputError(f'"{url}" is not usable; {error}.') from None
        self._bucket, _, self._prefix = f"{self.url}/".removeprefix("s3://").partition("/")

    def list(self, under: str = "", only_top: bool = False) -> dict[str, ObjectInfo]:
        options = {"Prefix": self._prefix + under} | ({"Delimiter": "/"} if only_top else {})
        with self._as_faults("listed"):
            return {
                item["Key"].removeprefix(self._prefix): ObjectInfo(item["Size"], item["ETag"])
                for page in self._pages("list_objects_v2", **options)
                for item in page.get("Contents", ())
            }

    def read(self, name: str) -> bytes | None:
        with self._as_faults("read"):
            try:
                return bytes(self._client.get_object(**self._key(name))["Body"].read())
            except self._client.exceptions.NoSuchKey:
                return None

    def write_new(self, name: str, content: bytes) -> None:
        """Writes the object, unless one of that name exists."""
        with self._as_faults("written"):
            try:
                self._client.put_object(**self._key(name), Body=content, IfNoneMatch="*")
            except self._client.exceptions.ClientError as error:
                if _status(error) == 501:  # The server has no conditional writes.
                    self._client.put_object(**self._key(name), Body=content)
                elif _status(error) != 412:
                    raise

    def upload(self, folder: Path, names: Iterable[str], under: str) -> None:
        def send(name: str) -> None:
            self._client.upload_file(str(folder / name), **self._key(under + name), Config=self._multipart)

        self._transfer_all(send, names, "written")

    def download(self, under: str, names: Iterable[str], folder: Path) -> None:
        def get(name: str) -> None:
            self._client.download_file(
                **self._key(under + name), Filename=str(folder / name), Config=self._multipart
            )

        self._transfer_all(get, names, "read")

    def delete(self, names: Iterable[str]) -> None:
        keys = [{"Key": self._prefix + name} for name in names]
        with self._as_faults("deleted from"):
            for start in range(0, len(keys), _MAX_KEYS_PER_DELETE):
                batch = {"Objects": keys[start : start + _MAX_KEYS_PER_DELETE], "Quiet": True}
                # S3 answers 200 even if it refused every key.
                response = self._client.delete_objects(Bucket=self._bucket, Delete=batch)
                for failure in response.get("Errors", ()):
                    message = f"s3://{self._bucket}/{failure['Key']} cannot be deleted: {failure['Message']}."
                    raise Fault(message, transient=failure["Code"] != "AccessDenied")

    def abort_uploads(self, under: str) -> None:
        """Aborts unfinished multipart uploads, whose parts are billed although no listing shows them."""
        with self._as_faults("cleared of unfinished uploads"):
            pages = self._pages("list_multipart_uploads", Prefix=self._prefix + under)
            for upload in [upload for page in pages for upload in page.get("Uploads", ())]:
                with suppress(self._client.exceptions.NoSuchUpload):
                    self._client.abort_multipart_upload(
                        Bucket=self._bucket, Key=upload["Key"], UploadId=upload["UploadId"]
                    )

    def _key(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + name}

    def _pages(self, call: str, **options: str) -> Any:
        return self._client.get_paginator(call).paginate(Bucket=self._bucket, **options)

    def _transfer_all(self, transfer: Callable[[str], None], names: Iterable[str], action: str) -> None:
        with self._as_faults(action), ThreadPoolExecutor(_CONCURRENT_FILES) as pool:
            list(pool.map(transfer, names))

    @cached_property
    def _client(self) -> Any:
        from boto3 import Session
        from botocore.config import Config

        config = Config(
            connect_timeout=5,
            read_timeout=30,
            retries={"mode": "standard", "total_max_attempts": 3},
            max_pool_connections=_CONCURRENT_FILES * _CONCURRENT_PARTS,
        )
        with _client_creation_lock:
            try:
                return Session().client("s3", config=config)
            except ValueError as error:
                raise Fault(f"{self.url} cannot be reached: {error}. Check AWS_ENDPOINT_URL.") from None

    @property
    def _multipart(self) -> Any:
        from boto3.s3.transfer import TransferConfig

        return TransferConfig(PART_BYTES, _CONCURRENT_PARTS, PART_BYTES)

    @contextmanager
    def _as_faults(self, action: str) -> Iterator[None]:
        from boto3.exceptions import Boto3Error, RetriesExceededError
        from botocore import exceptions as boto

        problem = f"{self.url} cannot be {action}"
        network = (boto.ConnectionError, boto.HTTPClientError, boto.IncompleteReadError, RetriesExceededError)
        try:
            yield
        except boto.NoCredentialsError:
            advice = "Give this machine a role, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            raise Fault(f"{problem}: there are no credentials. {advice}") from None
        except network as error:
            raise Outage(f"{problem}: {error}") from None
        except (boto.ClientError, boto.BotoCoreError, Boto3Error) as error:
            cause = error if isinstance(error, boto.ClientError) else error.__context__
            if not isinstance(cause, boto.ClientError):
                raise Fault(f"{problem}: {error}") from None
            code, message = (cause.response.get("Error", {}).get(name, "") for name in ("Code", "Message"))
            status = _status(cause)
            kind = Outage if code in _TRANSIENT_CODES or status >= 500 or status == 429 else Fault
            raise kind(f"{problem}: {message.rstrip('.')} ({code}).") from None


def _status(error: Any) -> int:
    return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))
