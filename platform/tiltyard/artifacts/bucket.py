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
_FILES_AT_ONCE, _PARTS_AT_ONCE = 4, 8
_MOST_IN_ONE_DELETION = 1000
_BUSY = {"SlowDown", "RequestTimeout", "ConditionalRequestConflict", "ExpiredToken"}
_making_a_client = threading.Lock()


class Object(NamedTuple):
    size: int
    etag: str


class Bucket:
    """Names are relative to the prefix. Errors are Faults, and an Outage where they may pass."""

    def __init__(self, url: str) -> None:
        try:
            self.url = s3_prefix(url)
        except ValueError as error:
            raise InputError(f'"{url}" is not usable; {error}.') from None
        self._bucket, _, self._prefix = f"{self.url}/".removeprefix("s3://").partition("/")

    def list(self, under: str = "", only_top: bool = False) -> dict[str, Object]:
        options = {"Prefix": self._prefix + under} | ({"Delimiter": "/"} if only_top else {})
        with self._errors("listed"):
            return {
                one["Key"].removeprefix(self._prefix): Object(one["Size"], one["ETag"])
                for page in self._pages("list_objects_v2", **options)
                for one in page.get("Contents", ())
            }

    def read(self, name: str) -> bytes | None:
        with self._errors("read"):
            try:
                return bytes(self._client.get_object(**self._at(name))["Body"].read())
            except self._client.exceptions.NoSuchKey:
                return None

    def write_new(self, name: str, content: bytes) -> None:
        """Leaves one that is there already as it is."""
        with self._errors("written"):
            try:
                self._client.put_object(**self._at(name), Body=content, IfNoneMatch="*")
            except self._client.exceptions.ClientError as error:
                if _status(error) == 501:  # The server has no conditional writes.
                    self._client.put_object(**self._at(name), Body=content)
                elif _status(error) != 412:
                    raise

    def upload(self, folder: Path, names: Iterable[str], under: str) -> None:
        def send(name: str) -> None:
            self._client.upload_file(str(folder / name), **self._at(under + name), Config=self._transfer)

        self._each(send, names, "written")

    def download(self, under: str, names: Iterable[str], folder: Path) -> None:
        def get(name: str) -> None:
            self._client.download_file(
                **self._at(under + name), Filename=str(folder / name), Config=self._transfer
            )

        self._each(get, names, "read")

    def delete(self, names: Iterable[str]) -> None:
        keys = [{"Key": self._prefix + name} for name in names]
        with self._errors("deleted from"):
            for start in range(0, len(keys), _MOST_IN_ONE_DELETION):
                batch = {"Objects": keys[start : start + _MOST_IN_ONE_DELETION], "Quiet": True}
                # The answer is 200 even if every one was refused.
                for one in self._client.delete_objects(Bucket=self._bucket, Delete=batch).get("Errors", ()):
                    message = f"s3://{self._bucket}/{one['Key']} cannot be deleted: {one['Message']}."
                    raise Fault(message, transient=one["Code"] != "AccessDenied")

    def abort_uploads(self, under: str) -> None:
        """The parts of an upload that was cut off are in no listing, but are paid for."""
        with self._errors("cleared of unfinished uploads"):
            pages = self._pages("list_multipart_uploads", Prefix=self._prefix + under)
            for one in [one for page in pages for one in page.get("Uploads", ())]:
                with suppress(self._client.exceptions.NoSuchUpload):
                    self._client.abort_multipart_upload(
                        Bucket=self._bucket, Key=one["Key"], UploadId=one["UploadId"]
                    )

    def _at(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + name}

    def _pages(self, call: str, **options: str) -> Any:
        return self._client.get_paginator(call).paginate(Bucket=self._bucket, **options)

    def _each(self, transfer: Callable[[str], None], names: Iterable[str], done: str) -> None:
        with self._errors(done), ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
            list(pool.map(transfer, names))

    @cached_property
    def _client(self) -> Any:
        from boto3 import Session
        from botocore.config import Config

        config = Config(
            connect_timeout=5,
            read_timeout=30,
            retries={"mode": "standard", "total_max_attempts": 3},
            max_pool_connections=_FILES_AT_ONCE * _PARTS_AT_ONCE,
        )
        with _making_a_client:
            try:
                return Session().client("s3", config=config)
            except ValueError as error:
                raise Fault(f"{self.url} cannot be reached: {error}. Check AWS_ENDPOINT_URL.") from None

    @property
    def _transfer(self) -> Any:
        from boto3.s3.transfer import TransferConfig

        return TransferConfig(PART_BYTES, _PARTS_AT_ONCE, PART_BYTES)

    @contextmanager
    def _errors(self, done: str) -> Iterator[None]:
        from boto3.exceptions import Boto3Error, RetriesExceededError
        from botocore import exceptions as boto

        trouble = f"{self.url} cannot be {done}"
        network = (boto.ConnectionError, boto.HTTPClientError, boto.IncompleteReadError, RetriesExceededError)
        try:
            yield
        except boto.NoCredentialsError:
            advice = "Give this machine a role, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            raise Fault(f"{trouble}: there are no credentials. {advice}") from None
        except network as error:
            raise Outage(f"{trouble}: {error}") from None
        except (boto.ClientError, boto.BotoCoreError, Boto3Error) as error:
            answer = error if isinstance(error, boto.ClientError) else error.__context__
            if not isinstance(answer, boto.ClientError):
                raise Fault(f"{trouble}: {error}") from None
            code, words = (answer.response.get("Error", {}).get(name, "") for name in ("Code", "Message"))
            kind = Outage if code in _BUSY or _status(answer) >= 500 or _status(answer) == 429 else Fault
            raise kind(f"{trouble}: {words.rstrip('.')} ({code}).") from None


def _status(error: Any) -> int:
    return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))
