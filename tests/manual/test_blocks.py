"""Runs or loads every fenced block of the manual."""

import json
import re
import shlex
import tomllib

import pytest
from conftest import Shell
from pages import BLOCKS, HERE, ROOT, Block, blocks

LINES = tomllib.loads((HERE / "lines.toml").read_text())
ELSEWHERE = LINES.pop("elsewhere")
FIELDS = {"before", "swap", "input", "status", "says", "then", "shows"}
# What the guard keeps from an agent, and a reader may do in a scratch home.
OWNERS_RULES = {"use-keyfold", "read-credentials", "write-agent"}


def assert_harmless(shell: Shell, line: str) -> None:
    """Any new line of the manual is run, and as root."""
    assert not re.search(r"[ =>]/(?!/|dev/null)", line), f"swap the absolute path in: {line}"
    alone = "env -i HOME=$HOME PATH=$PATH KEYFOLD_HOME=$HOME/no-home"
    _, verdict = shell.run(f"{alone} keyfold check --json -c {shlex.quote(line)}")
    assert {one["rule"] for one in json.loads(verdict)["findings"]} <= OWNERS_RULES, line


def check_line(shell: Shell, line: str, shown: str | None, plan: dict) -> None:
    shell.must(plan.get("before", ""))
    for old, new in plan.get("swap", {}).items():
        assert old in line, f"{line} has no {old} to swap"
        line = line.replace(old, new)
    assert_harmless(shell, line)
    status, output = shell.run(line, plan.get("input", ""))
    assert status == plan.get("status", 0), line
    if shown is not None:
        assert output == shown, line
    if "says" in plan:
        assert re.search(plan["says"], output, re.S), line
    if "then" in plan:
        output = shell.must(plan["then"])
        assert re.search(plan["shows"], output, re.S), line


@pytest.mark.parametrize("block", blocks("sh", "console"), ids=str)
def test_commands(shell: Shell, block: Block) -> None:
    for line, shown in block.commands():
        plans = [plan for key, plan in LINES.get(block.page, {}).items() if key in line]
        assert len(plans) <= 1, f"several keys of lines.toml fit: {line}"
        if plans or not line.startswith(tuple(ELSEWHERE)):
            check_line(shell, line, shown, plans[0] if plans else {})


def test_no_plan_is_stale() -> None:
    typed = [(one.page, line) for one in blocks("sh", "console") for line, _ in one.commands()]
    for page, plans in LINES.items():
        for key, plan in plans.items():
            assert any(at == page and key in line for at, line in typed), (page, key)
            assert plan.keys() <= FIELDS and ("then" in plan) == ("shows" in plan), (page, key)
    for start in ELSEWHERE:
        assert any(line.startswith(start) for _, line in typed), start


@pytest.mark.parametrize("start", ELSEWHERE)
def test_what_cannot_run_here_runs_elsewhere(start: str) -> None:
    script, words = ELSEWHERE[start]
    assert words in (ROOT / script).read_text()


@pytest.mark.parametrize("block", blocks("toml"), ids=str)
def test_settings(shell: Shell, block: Block) -> None:
    """A block is a profile.toml unless it starts by naming keyfold.toml, or with its tables."""
    if re.match(r"# keyfold\.toml|\[gateway\]|\[profile_defaults\]", block.text):
        shell.must(f"put ~/.keyfold/keyfold.toml {shlex.quote(block.text)}; keyfold profile list")
        return
    shell.must(f"put policy {shlex.quote(block.text)}; keyfold profile apply policy -p acme")
    if "[profile_defaults]" in block.text:
        defaults = re.sub(r"(?m)^\[", "[profile_defaults.", block.text)
        shell.must(f"put ~/.keyfold/keyfold.toml {shlex.quote(defaults)}; keyfold profile list")


@pytest.mark.parametrize("block", blocks("env"), ids=str)
def test_env_files(shell: Shell, block: Block) -> None:
    listed = shell.must(f"put $ACME/.env {shlex.quote(block.text)}; keyfold secret list -p acme")
    for name in re.findall(r"^(?:export )?(\w+) ?=", block.text, re.M):
        assert re.search(f"^{name} ", listed, re.M)


@pytest.mark.parametrize("block", blocks("json"), ids=str)
def test_json_parses_and_its_mcp_servers_answer(shell: Shell, block: Block) -> None:
    for name, server in json.loads(block.text).get("mcpServers", {}).items():
        reply = shell.must(f"{shlex.join([server['command'], *server['args']])} <~/initialize.json")
        expected = name if name == "keyfold" else "[REDACTED:OPENAI_API_KEY]"
        assert json.loads(reply)["result"]["serverInfo"]["name"] == expected


def test_every_other_block_is_accounted_for() -> None:
    tested = blocks("sh", "console", "toml", "env", "json")
    assert {(block.page, block.kind) for block in BLOCKS if block not in tested} == {
        ("architecture", "text"),  # a diagram
        ("files", "text"),  # the home's layout
        ("library", "rust"),  # fragments, which nothing compiles
        ("python", "python"),  # tests/hosts/test_python.py runs all but Modal's
    }
