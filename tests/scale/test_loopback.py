"""A local build opens no port to the network."""

import os
import subprocess
import sys
import time

import pytest
from servers import beyond_loopback, listening_addresses
from support import ROOT, class_folders, command

from shardwright.runners.loopback import exempt_loopback_from_proxy


def sockets_of(arguments, env=None):
    with subprocess.Popen(list(map(str, arguments)), env=os.environ | (env or {})) as build:
        seen = set()
        while build.poll() is None:
            seen |= listening_addresses(build.pid)
            time.sleep(0.1)
    assert build.returncode == 0
    return seen


def check_ports(arguments, env=None):
    seen = sockets_of(arguments, env)
    assert len({address.port for address in seen}) >= 4  # Beam's control, data, state and logging.
    assert beyond_loopback(seen) == []


def test_a_running_build_has_no_listening_socket(local, tmp_path):
    raw, options, _ = local
    build = command("build", raw, tmp_path, *options, "--workers", 2)
    assert sockets_of(build) == set()


def test_every_listening_socket_of_a_build_on_beams_own_runner_is_on_loopback(local, tmp_path):
    raw, options, _ = local
    check_ports(command("build", raw, tmp_path, *options, "--workers", 2, "--runner=FnApiRunner"))


def test_a_pipeline_of_your_own_listens_only_on_loopback_and_asks_no_proxy(tmp_path, dead_proxy):
    program = [
        sys.executable,
        ROOT / "examples/custom_pipeline.py",
        class_folders(tmp_path / "raw"),
        tmp_path / "out",
    ]
    check_ports([*program, "--direct_running_mode=multi_threading", "--direct_num_workers=2"], dead_proxy)


@pytest.mark.parametrize("variable", ["no_proxy", "no_grpc_proxy"])
def test_the_hosts_that_a_user_exempts_from_the_proxy_stay_exempt(variable):
    environment = {variable: "flink.internal,localhost"}
    exempt_loopback_from_proxy(environment)
    assert environment["no_grpc_proxy"] == "flink.internal,localhost,127.0.0.1,::1"
