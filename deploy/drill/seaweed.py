"""A throwaway S3 server: SeaweedFS on one address, with no telemetry and with keys of its own."""

import json
import secrets
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

BUCKET = "ledgers"

_PATIENCE_SECONDS = 90


@contextmanager
def seaweed(folder: Path, host: str) -> Iterator[dict[str, str]]:
    """Gives the environment that a client needs, once `BUCKET` exists."""
    key, secret = secrets.token_hex(8), secrets.token_hex(16)
    identity = {"name": "eloledger", "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = _free_ports(
        host, [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    )
    command = [
        *("weed", "server", "-s3", "-dir=.", f"-ip={host}", f"-ip.bind={host}", "-master.telemetry=false"),
        *("-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"),
        *("-master.volumeSizeLimitMB=256", "-volume.max=64", "-master.raftHashicorp", "-master.electionTimeout=1s"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
    ):
        try:
            endpoint = f"http://{host}:{ports['s3.port']}"
            _make_bucket(server, endpoint, key, secret)
            yield {"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret}
        finally:
            server.kill()
            for name, port in ports.items():  # It puts these there whatever it is told.
                Path(f"/tmp/seaweedfs-{name.partition('.')[0]}-grpc-{port}.sock").unlink(missing_ok=True)


def _free_ports(host: str, names: list[str]) -> dict[str, int]:
    with ExitStack() as held:
        return {name: held.enter_context(socket.create_server((host, 0))).getsockname()[1] for name in names}


def _make_bucket(server: subprocess.Popen[bytes], endpoint: str, key: str, secret: str) -> None:
    """SeaweedFS lets an administrator's first write create the bucket."""
    from obstore.exceptions import BaseError
    from obstore.store import S3Store

    keys = {"endpoint": endpoint, "access_key_id": key, "secret_access_key": secret}
    client = S3Store(BUCKET, config=keys, client_options={"allow_http": True}, retry_config={"max_retries": 0})
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(BaseError, FileNotFoundError):
            client.put(".ready", b"ready")
            return
        time.sleep(0.2)
    raise RuntimeError("SeaweedFS did not start. Its log is in its folder.")
