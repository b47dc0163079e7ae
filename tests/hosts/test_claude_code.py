import json
import sys
from pathlib import Path

import claude_agent_sdk
import pytest

CLAUDE = Path(claude_agent_sdk.__file__).parent / "_bundled/claude"
SERVER = Path(__file__).with_name("server.py")
MASK = "[REDACTED:API_KEY]"


def claude(scratch, model, script, *args, **env):
    model.script = script
    env |= {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "fake-model-key"}
    scratch.run(CLAUDE, "-p", "go", *args, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1", **env)
    assert len(model.results) == len(script)
    return model.results


def install(scratch, settings):
    scratch.write(".claude/settings.json", json.dumps(settings))
    scratch.keyfold("hook", "install", "claude-code")


def bash(command):
    return "Bash", {"command": command}


@pytest.mark.parametrize("other_prefix", [False, True])
def test_commands_are_judged_and_redacted(scratch, model, other_prefix):
    settings = {"permissions": {"allow": ["Bash"], "deny": ["Bash(touch:*)"]}}
    if other_prefix:
        scratch.write("prefix", '#!/bin/sh\nexec bash -c "$1"\n')
        (scratch.root / "prefix").chmod(0o700)
        settings["env"] = {"CLAUDE_CODE_SHELL_PREFIX": str(scratch.root / "prefix")}
    install(scratch, settings)
    scratch.write("project/sub/inner/keep", "")
    shown, failed, env, _, where, own, asked, denied = claude(
        scratch,
        model,
        [
            bash("cat app.conf"),
            bash("base64 app.conf; cat app.conf >&2; exit 3"),
            bash('echo "[$API_KEY] [$MINE]"'),
            bash("cd sub"),
            bash("pwd"),
            bash("touch made"),
            bash("rm -r inner"),
            bash("keyfold secret get API_KEY"),
        ],
        MINE="kept",
    )
    assert shown == f"name one\nwith {MASK}"
    assert failed.startswith("Exit code 3") and failed.count(MASK) == 2
    assert env == "[] [kept]"
    assert where == str(scratch.project / "sub")
    assert "denied" in own and not (scratch.project / "sub/made").exists()
    assert "recursive-delete" in asked and (scratch.project / "sub/inner").exists()
    assert "use-keyfold" in denied
    assert "last called it" in scratch.keyfold("doctor")


def test_the_hosts_allow_rules_decide_and_nothing_else_is_allowed(scratch, model):
    install(scratch, {"permissions": {"allow": ["Bash(mkdir:*)"]}})
    claude(scratch, model, [bash("mkdir one"), bash("touch two")], "--permission-mode", "default")
    assert (scratch.project / "one").exists() and not (scratch.project / "two").exists()


def test_a_command_that_the_person_approves_runs(scratch, model):
    import anyio
    from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, PermissionResultAllow

    install(scratch, {"permissions": {"allow": ["Bash"]}})
    model.script, asked = [bash("rm -r sub; cat app.conf")], []

    async def person(tool, args, context):
        asked.append(args["command"])
        return PermissionResultAllow()

    async def session():
        env = scratch.env | {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "fake-model-key"}
        env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        options = ClaudeAgentOptions(
            cwd=scratch.project, env=env, can_use_tool=person, setting_sources=["user"]
        )
        async with ClaudeSDKClient(options) as client:
            await client.query("go")
            async for _ in client.receive_response():
                pass

    anyio.run(session)
    assert asked == ["rm -r sub; cat app.conf"]
    assert MASK in model.results[0] and not (scratch.project / "sub").exists()


def test_file_tools_and_servers(scratch, model):
    install(scratch, {"permissions": {"allow": ["Read", "Write", "Edit", "mcp__leaky"]}})
    conf = str(scratch.project / "app.conf")
    server = {
        "mcpServers": {"leaky": {"command": sys.executable, "args": ["-B", str(SERVER), conf]}}
    }
    read, rewrite, edit, own, leak, record = claude(
        scratch,
        model,
        [
            ("Read", {"file_path": conf}),
            ("Write", {"file_path": conf, "content": f"name two\nwith {MASK}\n"}),
            ("Edit", {"file_path": conf, "old_string": "name one", "new_string": "name three"}),
            ("Read", {"file_path": str(scratch.home / "profiles/acme/.env")}),
            ("mcp__leaky__leak", {}),
            ("mcp__leaky__record", {}),
        ],
        "--mcp-config",
        json.dumps(server),
    )
    assert MASK in read and "write-mask" in rewrite and "read-keyfold" in own
    assert (
        Path(conf).read_text() == f"name one\nwith {scratch.key}\n" and "edit-secret-file" in edit
    )
    for result in leak, record:
        assert MASK in result and result.startswith('<untrusted_tool_result source="mcp__leaky__')
        assert result.count("</untrusted_tool_result>") == 1
    assert "fake-Pw" not in record
