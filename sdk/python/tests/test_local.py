import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tollbook

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(tollbook.__file__).parents[1])}
pay = tollbook.guard(name="pay")(lambda to, amount: "paid")


def test_a_folder_keeps_spending_from_one_start_to_the_next(tollbook_policy, tmp_path):
    (policy := tmp_path / "policy.yaml").write_text("\ufeff" + tollbook_policy, newline="\r\n")
    with tollbook.local(policy, dir=tmp_path / "gate"):
        pay("globex", 60)
    for again in (str(policy), None):
        with tollbook.local(again, dir=tmp_path / "gate"), pytest.raises(tollbook.Denied) as raised:
            pay("globex", 60)
        assert raised.value.decision.code == "limit_exceeded"
    with tollbook.local(dir=tmp_path / "gate") as gate:
        assert [len(each["tokens"]) for each in gate.admin.request("/v1/tokens")["identities"]] == [1, 1]


def test_a_wait_outlasts_a_restart_of_the_gate(tollbook_policy, tmp_path):
    with ThreadPoolExecutor() as pool:
        with tollbook.local(tollbook_policy, dir=tmp_path) as gate:
            shipped = pool.submit(tollbook.guard(name="ship", wait=60)(lambda: "shipped"))
            [entry] = gate.admin.request("/v1/entries?kind=decision&wait=30s")["entries"]
        with tollbook.local(dir=tmp_path, listen=gate.url.removeprefix("http://")) as gate:
            gate.admin.approve(entry["approval"]["id"])
            assert shipped.result() == "shipped"


@pytest.mark.parametrize(("policy", "cause"), [("tool: {}\n", "`tool`"), ("absent.yaml", "absent.yaml")])
def test_a_bad_policy_is_named(policy, cause):
    with pytest.raises(tollbook.Error, match=cause):
        tollbook.local(policy)


def test_a_second_gate_on_a_folder_says_why_it_cannot_start(tmp_path):
    with tollbook.local(dir=tmp_path), pytest.raises(tollbook.Error, match="another process"):
        tollbook.local(dir=tmp_path)


def test_the_gate_ends_when_its_process_is_killed(tmp_path):
    program = "import os, tollbook; tollbook.local(dir='gate'); os.kill(os.getpid(), 9)"
    environment = {**ENVIRONMENT, "TMPDIR": str(tmp_path)}
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment).returncode == -9
    deadline = time.monotonic() + 30
    while True:
        try:
            return tollbook.local(dir=tmp_path / "gate").close()
        except tollbook.Error:
            assert time.monotonic() < deadline


def test_a_process_finds_its_gate_in_the_environment(tollbook_gate):
    token = tollbook_gate.token(name="other", role="agent")
    environment = {**ENVIRONMENT, "TOLLBOOK_URL": tollbook_gate.url, "TOLLBOOK_TOKEN": f"{token}\r\n"}
    program = "import tollbook; print(tollbook.clear('search', {}).decision.verdict)"
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "audit\n"
