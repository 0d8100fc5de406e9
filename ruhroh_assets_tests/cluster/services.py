"""Real PostgreSQL, Redis and SeaweedFS on loopback, each in a scratch folder."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from ruhroh_assets_tests.servers import eventually

HOST = "127.0.0.1"


def _ports(count):
    """Held together, so that they differ."""
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in held]


def _program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    found = debian[-1] if debian else shutil.which(name)
    assert found, f"these tests need {name} on PATH; see docs/deployment.md"
    return found


@contextlib.contextmanager
def running(log, *command, stop=signal.SIGKILL, **options):
    """In a process group of its own, which ends with the block."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, stop)
        process.wait(60)


@contextlib.contextmanager
def postgres(logs):
    # It refuses to run as root, and no other user may enter pytest's folders.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        as_user, [port] = {"user": user, "cwd": folder}, _ports(1)
        create = [_program("initdb"), "-D", folder, "-U", "dagster", "-A", "trust", "-E", "UTF8"]
        subprocess.run([*create, "--no-sync"], check=True, stdout=subprocess.DEVNULL, **as_user)
        address = ["-h", HOST, "-p", str(port)]
        server = [_program("postgres"), "-D", folder, *address, "-k", folder, "-F"]
        with running(logs / "postgres.log", *server, stop=signal.SIGQUIT, **as_user):
            eventually(lambda: not subprocess.call([_program("pg_isready"), "-q", *address]))
            url = f"postgresql+psycopg2://dagster@{HOST}:{port}/postgres"
            yield {"RUHROH_POSTGRES_URL": url}


@contextlib.contextmanager
def redis(logs):
    [port] = _ports(1)
    server = [_program("redis-server"), "--bind", HOST, "--port", port, "--save", ""]
    with running(logs / "redis.log", *server, cwd=logs):
        eventually(lambda: not socket.create_connection((HOST, port)).close())
        url = f"redis://{HOST}:{port}/0"
        yield {"CELERY_BROKER_URL": url, "CELERY_RESULT_BACKEND": url}


@contextlib.contextmanager
def s3(logs):
    parts = ("master", "volume", "filer", "s3")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = dict(zip(names, _ports(len(names)), strict=True))
    credentials = [{"accessKey": "dummy", "secretKey": "dummy"}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin"]}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = ports | {
            "ip": HOST,
            "ip.bind": HOST,
            "dir": folder,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 100,
            "volume.minFreeSpace": "10MiB",
            "filer.localSocket": f"{folder}/filer.sock",
            "s3.localSocket": f"{folder}/s3.sock",
            "s3.port.iceberg": 0,
            "s3.config": f"{folder}/s3.json",
        }
        flags = [f"-{name}={value}" for name, value in options.items()]
        with running(logs / "s3.log", _program("weed"), "server", "-s3", *flags, cwd=folder):
            eventually(lambda: not socket.create_connection((HOST, ports["s3.port"])).close())
            # Everything is given, so that no client looks for an address or a key elsewhere.
            yield {
                "AWS_ENDPOINT_URL": f"http://{HOST}:{ports['s3.port']}",
                "AWS_ACCESS_KEY_ID": "dummy",
                "AWS_SECRET_ACCESS_KEY": "dummy",
                "AWS_DEFAULT_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
                "AWS_CONFIG_FILE": os.devnull,
                "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
                "BOTO_CONFIG": os.devnull,
                "no_proxy": HOST,
            }


def files_of(folder):
    """Every file's bytes by its name, on disk or in the bucket."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def upload(folder, remote):
    for name, content in files_of(folder).items():
        remote.fs.pipe_file(f"{remote.path}/{name}", content)
    return remote
