"""Runs the real server, which is built from this checkout."""

import json
import socket
import subprocess
import time
from pathlib import Path

import pytest
import urllib3

import doomstop

ROOT = Path(__file__).parents[3]
# Only a failing test spends it.
PATIENCE = 60
POLICY = """
tenants:
  steps: {max_steps: 4}
  steps-abrupt: {max_steps: 4, allow_final_response: false}
  cost: {max_cost_usd: 0.04}
  cost-abrupt: {max_cost_usd: 0.04, allow_final_response: false}
"""


def eventually(done):
    deadline = time.monotonic() + PATIENCE
    while not done():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)


class Server:
    def __init__(self, binary, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.broker = f"127.0.0.1:{free.getsockname()[1]}"
        (folder / "policy.yaml").write_text(POLICY)
        self.url = f"http://{address}"
        self.command = [binary, "dev", "--kafka-listen", self.broker, "--http", address]
        self.command += ["--policy", folder / "policy.yaml", "--data-dir", folder]
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command)
        eventually(self.ready)

    def ready(self):
        assert self.process.poll() is None
        try:
            return urllib3.request("GET", f"{self.url}/readyz", retries=False, timeout=PATIENCE).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def spent(self, tenant):
        """Return what a tenant has been charged so far."""
        command = [self.command[0], "budget", "show", "--brokers", self.broker, "--tenant", tenant, "--format", "json"]
        accounts = map(json.loads, subprocess.run(command, capture_output=True, check=False).stdout.splitlines())
        return next((account["spent_usd"] for account in accounts if "key_id" not in account), 0)

    def charged(self, tenant, dollars):
        eventually(lambda: self.spent(tenant) >= dollars)
        return self.spent(tenant) == dollars

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="session")
def binary(tmp_path_factory):
    path = tmp_path_factory.mktemp("bin") / "doomstop"
    subprocess.run(["go", "build", "-buildvcs=false", "-o", path, "./cmd/doomstop"], cwd=ROOT, check=True)
    return path


@pytest.fixture(scope="session")
def server(binary, tmp_path_factory):
    running = Server(binary, tmp_path_factory.mktemp("server"))
    yield running
    running.kill()


@pytest.fixture
def connect(server):
    clients = []

    def client(**options):
        clients.append(doomstop.Client(server.url, await_timeout=PATIENCE, start_timeout=PATIENCE, **options))
        return clients[-1]

    yield client
    for opened in clients:
        opened.close()
