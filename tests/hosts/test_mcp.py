import base64
import sys
from pathlib import Path

import anyio
import pytest
from conftest import BIN
from mcp import Client, StdioServerParameters

SERVER = Path(__file__).with_name("server.py")
MASK = "[REDACTED:API_KEY]"


def drive(scratch, args, work, mode="auto"):
    async def session():
        server = StdioServerParameters(
            command=str(BIN / "keyfold"), args=args, env=scratch.env, cwd=scratch.project
        )
        async with Client(server, mode=mode) as client:
            await work(client)

    anyio.run(session)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_official_client_drives_the_server(scratch, mode):
    async def work(client):
        assert {one.name for one in (await client.list_tools()).tools} == {
            "run",
            "list_secrets",
            "check",
            "redact",
        }
        ran = await client.call_tool(
            "run", {"command": "echo $API_KEY; cat >&2; exit 3", "stdin": "in"}
        )
        assert ran.is_error
        assert ran.structured_content == {
            "exit_code": 3,
            "stdout": f"{MASK}\n",
            "stderr": "in",
            "notes": [],
        }
        names = await client.call_tool("list_secrets")
        assert names.structured_content == {"names": ["API_KEY", "DB_HOST"]}
        checked = await client.call_tool("check", {"command": "git reset --hard"})
        assert checked.structured_content["verdict"] == "ask"
        assert (await client.call_tool("redact", {"text": f"a {scratch.key}"})).content[
            0
        ].text == f"a {MASK}"
        refused = await client.call_tool("run", {"command": "rm -r sub"})
        assert refused.is_error and "recursive-delete" in refused.content[0].text

    drive(scratch, ["mcp"], work, mode)
    assert (scratch.project / "sub").exists()


def test_run_carries_another_server(scratch):
    async def work(client):
        text = (await client.call_tool("leak")).content[0].text
        assert text.startswith(f'name one\nwith {MASK}\n"quoted"') and "fakefake" not in text
        record = (await client.call_tool("record")).structured_content
        assert (
            record["size"] == 12
            and MASK in record["file"]
            and record["password"].startswith("[REDACTED:")
        )
        picture = (await client.call_tool("picture")).content[0]
        assert base64.b64decode(picture.data) == base64.b64decode("AKIA" + "FAKE" * 400)

    drive(scratch, ["run", "--", sys.executable, "-B", str(SERVER), "app.conf"], work)
