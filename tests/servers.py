"""Real servers on loopback, started and stopped by the tests."""

import contextlib
import http.client
import ipaddress
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
from hosts import THIS_MACHINE
from support import ROOT, missing


def free_ports(count=1):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in sockets]


def survivors(pids):
    """Those that still run after a while. A zombie has ended, whether or not anyone has reaped it."""

    def runs(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 30
    while (pids := list(filter(runs, pids))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return pids


def listening_addresses(pid):
    """Those of a process and of all that it has started."""
    found = set()
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        for member in (process, *process.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                found |= {each.laddr for each in member.net_connections() if each.status == "LISTEN"}
    return found


def beyond_loopback(addresses):
    def is_loopback(text):
        ip = ipaddress.ip_address(text)
        return (getattr(ip, "ipv4_mapped", None) or ip).is_loopback

    return [address for address in addresses if not is_loopback(address.ip)]


@contextlib.contextmanager
def running(command, port, folder, host=THIS_MACHINE):
    log = folder / f"{port}.log"
    with log.open("w") as file:
        process = subprocess.Popen(host.command(*command), stdout=file, stderr=file, cwd=folder)
    try:
        deadline = time.monotonic() + 120
        while not host.listens_on(port):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
            time.sleep(0.2)
        yield process
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def s3(folder, host=THIS_MACHINE):
    """SeaweedFS with the bucket `data`. Gives the environment that reaches it."""
    weed = shutil.which("weed", path=f"{ROOT / '.tools/seaweedfs/bin'}{os.pathsep}{os.environ['PATH']}")
    if not weed:
        missing("no SeaweedFS: `make test` fetches it where micromamba is installed")
    identity = {"name": "test", "credentials": [{"accessKey": "key", "secretKey": "secret"}]}
    actions = ["Admin", "Read", "Write", "List", "Tagging"]
    (folder / "keys.json").write_text(json.dumps({"identities": [{**identity, "actions": actions}]}))
    services = [
        f"{name}.port{kind}" for name in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
    ]
    ports = free_ports(len(services))
    command = [weed, "server", f"-dir={folder}", f"-ip={host.address}", f"-ip.bind={host.address}", "-s3"]
    command += ["-s3.config=keys.json", "-s3.port.iceberg=0", "-master.telemetry=false", "-volume.max=64"]
    command += ["-master.volumeSizeLimitMB=128", *(f"-{name}={port}" for name, port in zip(services, ports))]
    environment = {
        "AWS_ENDPOINT_URL": f"http://{host.address}:{ports[0]}",
        "AWS_ACCESS_KEY_ID": "key",
        "AWS_SECRET_ACCESS_KEY": "secret",
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    with running(command, ports[0], folder, host):
        host.with_environment(environment).run(
            sys.executable, "-c", "import s3fs; s3fs.S3FileSystem().mkdir('data')"
        )
        yield environment


@contextlib.contextmanager
def gcs(folder):
    """The GCS emulator with the bucket `data`. Gives the environment that reaches it."""
    [port] = free_ports()
    start = ["start", "--host=127.0.0.1", f"--port={port}", "--in-memory", "--default-bucket=data", "--quiet"]
    with running([sys.executable, "-m", "gcp_storage_emulator", *start], port, folder):
        yield {
            "STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{port}",
            "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
        }


@contextlib.contextmanager
def answering(answer):
    """`answer(method, path, headers, body)` gives (status, headers, body), or None to hang up."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def serve(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = answer(self.command, self.path, dict(self.headers), body)
            if reply is None:
                self.close_connection = True
                return
            status, headers, body = reply
            self.send_response_only(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

        def handle_error(self, *request):
            if not isinstance(sys.exception(), ConnectionError):  # Tests kill their clients.
                super().handle_error(*request)

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def ranged(data, headers, most_bytes=None):
    """The reply to a request for a file, as RFC 9110 has it. A range may be cut to `most_bytes`."""
    wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", headers.get("Range", ""))
    if not wanted:
        return 200, {}, data
    first = int(wanted[1])
    part = data[first : int(wanted[2]) + 1][:most_bytes]
    if not part:
        return 416, {"Content-Range": f"bytes */{len(data)}"}, b""
    return 206, {"Content-Range": f"bytes {first}-{first + len(part) - 1}/{len(data)}"}, part


def forward(url, method, path, headers, body):
    """Pass a request on to one of our own servers."""
    with contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://"))) as connection:
        connection.request(method, path, body, headers)
        reply = connection.getresponse()
        return reply.status, {k: v for k, v in reply.getheaders() if k != "Transfer-Encoding"}, reply.read()
