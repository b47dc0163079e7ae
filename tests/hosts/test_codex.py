import json
import sys
from pathlib import Path

import codex_cli_bin

CODEX = Path(codex_cli_bin.__file__).parent / "bin/codex"
SERVER = Path(__file__).with_name("server.py")
MASK = "[REDACTED:API_KEY]"


def codex(scratch, model, script, config=""):
    scratch.write(
        ".codex/config.toml",
        f"""model = "gpt-5.5"
model_provider = "fake"
[model_providers.fake]
name = "fake"
base_url = "{model.url}/v1"
wire_api = "responses"
[sandbox_workspace_write]
exclude_slash_tmp = true
{config}""",
    )
    scratch.keyfold("hook", "install", "codex")
    model.script = script
    flags = ["--skip-git-repo-check", "--dangerously-bypass-hook-trust", "-s", "workspace-write"]
    scratch.run(CODEX, "exec", *flags, "go", MINE="kept")
    assert len(model.results) == len(script)
    return model.results


def shell(command):
    return "exec_command", {"cmd": command}


def test_commands_are_judged_and_redacted(scratch, model):
    scratch.write(
        ".codex/rules/own.rules", 'prefix_rule(pattern = ["mkdir"], decision = "forbidden")\n'
    )
    shown, failed, env, own, _, asked, denied = codex(
        scratch,
        model,
        [
            shell("cat app.conf"),
            shell("cat app.conf >&2; exit 3"),
            shell('echo "[$API_KEY] [$MINE]"'),
            shell("mkdir made"),
            shell("touch ../outside"),
            shell("rm -r sub"),
            shell("keyfold secret get API_KEY"),
        ],
    )
    assert f"with {MASK}" in shown and "code 0" in shown
    assert f"with {MASK}" in failed and "code 3" in failed
    assert "[] [kept]" in env
    assert "forbid" in own and not (scratch.project / "made").exists()
    assert not (scratch.root / "outside").exists()
    assert (
        "approvals grant -p acme recursive-delete" in asked and (scratch.project / "sub").exists()
    )
    assert "use-keyfold" in denied
    assert "last called it" in scratch.keyfold("doctor")


def test_a_granted_command_runs_and_the_hosts_allow_rules_work(scratch, model):
    scratch.keyfold("approvals", "grant", "recursive-delete")
    scratch.write(
        ".codex/rules/own.rules", 'prefix_rule(pattern = ["touch"], decision = "allow")\n'
    )
    codex(scratch, model, [shell("rm -r sub"), shell("touch ../outside")])
    assert not (scratch.project / "sub").exists() and (scratch.root / "outside").exists()


def test_patches_and_servers(scratch, model):
    conf = scratch.project / "app.conf"
    server = f"[mcp_servers.leaky]\ncommand = {json.dumps(sys.executable)}\n"
    server += f'args = {json.dumps(["-B", str(SERVER), str(conf)])}\ndefault_tools_approval_mode = "approve"\n'

    def patch(body):
        return "apply_patch", f"*** Begin Patch\n{body}\n*** End Patch"

    masked, own, _, leak = codex(
        scratch,
        model,
        [
            patch(f"*** Add File: app.conf\n+with {MASK}"),
            patch("*** Add File: .codex/hooks.json\n+{}"),
            patch("*** Add File: new.txt\n+fine"),
            ("mcp__leaky.leak", {}),
        ],
        server,
    )
    assert "write-mask" in masked and scratch.key in conf.read_text()
    assert "write-agent" in own and (scratch.project / "new.txt").read_text() == "fine\n"
    assert MASK in leak and leak.count("</untrusted_tool_result>") == 1


def test_a_patch_through_the_shell_and_a_command_in_another_folder(scratch, model):
    scratch.write(".keyfold/profiles/acme/profile.toml", '[approvals]\ndeny = ["touch *"]\n')

    def patch(path, line):
        return shell(
            f"apply_patch <<'E'\n*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch\nE\n"
        )

    elsewhere = (
        "exec_command",
        {"cmd": f"touch {scratch.project}/made", "workdir": str(scratch.root)},
    )
    _, masked, denied = codex(
        scratch, model, [patch("new.txt", "fine"), patch("app.conf", MASK), elsewhere]
    )
    assert (scratch.project / "new.txt").read_text() == "fine\n" and "write-mask" in masked
    assert "keyfold: refused" in denied and not (scratch.project / "made").exists()
