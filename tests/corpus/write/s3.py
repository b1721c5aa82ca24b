"""An S3 server on loopback, with made-up keys."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from unittest.mock import patch

import fsspec

BUCKET = "tokens"


@contextmanager
def s3_server():
    """Yield the store, which every `s3://` URL of this process and its children then names."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    endpoint = f"http://127.0.0.1:{port}"
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "FSSPEC_"))}
    environment |= {
        "AWS_ENDPOINT_URL": endpoint,
        "FSSPEC_S3_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "made-up-key",
        "AWS_SECRET_ACCESS_KEY": "made-up-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        patch.dict(os.environ, environment, clear=True),
        patch.dict(fsspec.config.conf, s3={"endpoint_url": endpoint}),
        subprocess.Popen(command, **quiet) as server,
    ):
        try:
            while not _answers(port):
                assert server.poll() is None, "moto's server did not start"
                time.sleep(0.1)
            store = fsspec.url_to_fs(f"s3://{BUCKET}")[0]
            assert store.connect().meta.endpoint_url == endpoint
            store.mkdir(BUCKET)
            yield store
        finally:
            server.kill()


def _answers(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
