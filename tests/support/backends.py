"""A real PostgreSQL and a real S3 server, which a test can stop and start again."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import pytest

from support.commands import ROOT

PASSWORD = "pg-SECRET"


def skip_for_lack_of(what):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"This takes {what}.")


def program(name, package):
    debians = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    places = [str(ROOT / ".seaweedfs/bin"), os.environ["PATH"], "/usr/sbin", *debians]
    return shutil.which(name, path=os.pathsep.join(places)) or skip_for_lack_of(
        f"the program {name}, of {package}"
    )


def eventually(condition, seconds=120, errors=()):
    deadline = time.monotonic() + seconds
    while True:
        try:
            if found := condition():
                return found
            assert time.monotonic() < deadline, f"Still false after {seconds} s."
        except errors:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.2)


def free_ports(count):
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


class Postgres:
    def __init__(self, host="127.0.0.1"):
        initdb, self._postgres = program("initdb", "PostgreSQL"), program("postgres", "PostgreSQL")
        self.host, (self.port,) = host, free_ports(1)
        self._folder = Path(tempfile.mkdtemp(prefix="postgres", dir="/tmp"))
        self._as = {"cwd": self._folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # It refuses to run as root.
            shutil.chown(self._folder, "nobody")
            self._as["user"] = "nobody"
        (self._folder / "password").write_text(PASSWORD)
        options = ["-U", "tiltyard", "--pwfile=password", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([initdb, *options, "-D", "data"], check=True, **self._as)
        (self._folder / "data/pg_hba.conf").write_text("host all all all scram-sha-256\n")

    def start(self):
        import psycopg

        address = ["-h", self.host, "-p", str(self.port), "-k", ""]
        command = [self._postgres, "-D", "data", "-F", *address]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self._as)
        eventually(lambda: self._execute("SELECT 1"), errors=psycopg.OperationalError)

    def stop(self):
        self._process.send_signal(signal.SIGINT)  # It cuts every connection.
        self._process.wait()

    def new_database(self):
        name = f"store_{uuid.uuid4().hex[:8]}"
        self._execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def _url(self, name):
        return f"postgresql://tiltyard:{PASSWORD}@{self.host}:{self.port}/{name}"

    def _execute(self, statement):
        import psycopg

        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            return connection.execute(statement).statusmessage


class S3:
    """SeaweedFS, with one bucket."""

    bucket = "tiltyard"

    def __init__(self, folder, host="127.0.0.1"):
        import boto3
        from botocore.config import Config

        weed, self._log = program("weed", "SeaweedFS (`make .seaweedfs/bin/weed`)"), folder / "weed.log"
        key = {"accessKey": "test", "secretKey": "s3-SECRET"}
        identity = {"name": "test", "credentials": [key], "actions": ["Admin", "Read", "List", "Write"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        names = [
            f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
        ]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        self._command = [
            *(weed, "server", "-s3", f"-dir={folder}", f"-ip={host}", f"-ip.bind={host}"),
            *(f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0", "-master.telemetry=false"),
            *("-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=0"),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://{host}:{ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": key["accessKey"],
            "AWS_SECRET_ACCESS_KEY": key["secretKey"],
            "AWS_DEFAULT_REGION": "us-east-1",
        }
        session = boto3.Session(key["accessKey"], key["secretKey"], region_name="us-east-1")
        config = Config(retries={"total_max_attempts": 1})
        self.client = session.client("s3", endpoint_url=self.variables["AWS_ENDPOINT_URL"], config=config)

    def start(self):
        with self._log.open("a") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log, cwd=self._log.parent)
        eventually(self._takes_a_file, errors=Exception)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def keys(self, prefix):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=prefix)
        return [entry["Key"] for page in pages for entry in page.get("Contents", ())]

    def unfinished(self):
        return [
            upload["Key"]
            for upload in self.client.list_multipart_uploads(Bucket=self.bucket).get("Uploads", ())
        ]

    def put_folder(self, folder, prefix):
        for file in folder.iterdir():
            self.client.upload_file(str(file), self.bucket, f"{prefix}/{file.name}")
        return f"s3://{self.bucket}/{prefix}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def _takes_a_file(self):
        if not self.client.list_buckets()["Buckets"]:
            self.client.create_bucket(Bucket=self.bucket)
        return self.client.put_object(Bucket=self.bucket, Key="ready", Body=b"ready" * 1000)
