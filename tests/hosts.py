"""Several hosts on one Linux machine, each in a network namespace, and perhaps a mount namespace, of its own.

They are joined by a bridge, which has no link to this machine's network. All lies in one user namespace, so
it takes no privilege, and is gone when its processes are.
"""

import contextlib
import itertools
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from support import ROOT, missing

# It keeps its namespaces until its input is closed, which is also when the tests are killed.
KEEPER = ("sh", "-c", "echo ready; exec cat")


class Host(NamedTuple):
    address: str
    prefix: tuple[str, ...] = ()  # Put before a command, it runs that on this host.

    def command(self, *words):
        return [*self.prefix, *map(str, words)]

    def with_environment(self, variables):
        return self._replace(
            prefix=(*self.prefix, "env", *(f"{name}={value}" for name, value in variables.items()))
        )

    def run(self, *words):
        done = subprocess.run(self.command(*words), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def listens_on(self, port):
        if self.prefix:
            return self.succeeds("bash", "-c", f"</dev/tcp/{self.address}/{port}")
        with contextlib.suppress(OSError), socket.create_connection((self.address, port), 1):
            return True
        return False

    def succeeds(self, *words):
        return subprocess.run(self.command(*words), capture_output=True).returncode == 0


THIS_MACHINE = Host("127.0.0.1")


class Network:
    def __init__(self, stack):
        self._stack = stack
        self._numbers = itertools.count(1)
        _, self._switch = self._start("", ["unshare", "--user", "--map-root-user"], ["--net"])
        self._switch.run("ip", "link", "add", "name", "switch", "up", "type", "bridge")

    def add_host(self, hiding=None):
        """With `hiding`, it has an empty disk of its own at that folder, and may write nowhere else."""
        number = next(self._numbers)
        kinds = ("--net", "--mount") if hiding else ("--net",)
        pid, host = self._start(f"192.0.2.{number}", self._switch.command("unshare"), kinds)
        cable = ["type", "veth", "peer", "name", "eth0", "netns", pid]
        self._switch.run("ip", "link", "add", "name", f"port{number}", "up", "master", "switch", *cable)
        host.run("ip", "address", "add", f"{host.address}/24", "dev", "eth0")
        for device in ("lo", "eth0"):
            host.run("ip", "link", "set", device, "up")
        if hiding is None:
            return host
        for folder in (hiding, "/dev/shm"):
            host.run("mount", "-t", "tmpfs", "tmpfs", folder)
        for mount in set(map(mount_of, (ROOT, sys.prefix, Path.home(), tempfile.gettempdir()))):
            host.run("mount", "-o", "remount,bind,ro", mount)
        return host._replace(prefix=(*host.prefix, "env", f"--chdir={hiding}", f"TMPDIR={hiding}"))

    def _start(self, address, unshare, kinds):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        keeper = self._stack.enter_context(subprocess.Popen([*unshare, *kinds, *KEEPER], text=True, **pipes))
        if not keeper.stdout.readline():
            missing(f"no namespaces can be made here: {keeper.stderr.read()}")
        enter = ("nsenter", f"--target={keeper.pid}", "--user", *kinds, "--preserve-credentials")
        return keeper.pid, Host(address, enter)


def mount_of(path):
    path = Path(path).resolve()
    return next(folder for folder in (path, *path.parents) if folder.is_mount())


@contextlib.contextmanager
def network():
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
        missing("several hosts need Linux, with util-linux and iproute2")
    with contextlib.ExitStack() as stack:
        yield Network(stack)
