"""Real clients, unchanged, through the egress proxy. It takes the path of keyfold.

`.ci/run` starts it with no environment, and no network but loopback.
"""

import json
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

import servers
from servers import KEY, POOLED, SPENT

KEYFOLD = Path(sys.argv.pop(1)).resolve()
CHAT = """
    import openai, pathlib
    asked = dict(model="m", messages=[{"role": "user", "content": "hi"}], stream=True)
    for event in openai.OpenAI(max_retries=0).chat.completions.create(**asked):
        print(event.choices[0].delta.content[:15])
        pathlib.Path("seen").touch()
"""


class Clients(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        servers.make_certificates(cls.folder)
        cls.host, cls.other = servers.https(cls.folder), servers.https(cls.folder)
        cls.socket = servers.websocket(cls.folder)
        cls.rpc_server, cls.rpc = servers.rpc(cls.folder)
        nginx, cls.http2 = servers.http2(cls.folder)
        cls.enterClassContext(nginx)
        cls.addClassCleanup(nginx.terminate)
        cls.env = {
            "PATH": "/usr/bin:/bin",
            "HOME": cls.folder,
            "KEYFOLD_PROFILE": "acme",
            "SSL_CERT_FILE": cls.folder / "ca.pem",
        }
        profile = cls.folder / ".keyfold/profiles/acme"
        profile.mkdir(parents=True)
        base = f"https://{cls.host}/v1"
        (profile / ".env").write_text(f"TOKEN={KEY}\nOPENAI_BASE_URL={base}\n")
        (profile / "profile.toml").write_text(f"""
            approvals.mode = "off"
            pools.openai.base_url = "{base}"
            [egress]
            placeholders = true
            allow_private = ["localhost"]
            hosts.TOKEN = {json.dumps([cls.host, cls.socket, cls.rpc, cls.http2])}
        """)
        for key in [SPENT, POOLED]:
            cls.keyfold("auth", "add", "openai", input=key)
        # It takes longer than the limits that proxies commonly have, so it runs beside the rest.
        slow = f'curl -fsS -H "X-Wait: 65" -H "Authorization: Bearer $TOKEN" https://{cls.host}'
        cls.slow = subprocess.Popen(
            [KEYFOLD, "run", "-c", slow], env=cls.env, stdout=subprocess.PIPE
        )

    @classmethod
    def keyfold(cls, *args, input=""):
        ran = subprocess.run(
            [KEYFOLD, *args],
            env=cls.env,
            cwd=cls.folder,
            input=input,
            text=True,
            capture_output=True,
            timeout=60,
        )
        assert ran.returncode == 0, ran
        return ran.stdout

    def run_command(self, *args):
        """With no redactor, so that only the proxy can have kept the key out."""
        said = self.keyfold("run", "--raw", *args)
        self.assertNotIn("fake0", said)
        return said

    def python(self, source):
        start = "import os; token = os.environ['TOKEN']; bearer = f'Bearer {token}'\n"
        return self.run_command("--", sys.executable, "-c", start + textwrap.dedent(source))

    def test_curl(self):
        for sandbox in ["none", "local"]:
            for flag, version in [("--http1.1", "1.1"), ("--http2", "2")]:
                script = f"""set -e; head -c 20000000 /dev/urandom > upload
                    curl -fsSi {flag} --compressed -T upload -u "me:$TOKEN" https://{self.host}/a
                    curl -fsS {flag} https://{self.other}/open"""
                said = self.run_command("--sandbox", sandbox, "-c", script)
                self.assertIn(f"HTTP/{version} 200", said)
                self.assertIn("keyfold-swapped: TOKEN", said)
                self.assertTrue(said.endswith('"bytes": 20000000}open'), said)

    def test_a_server_of_http2_that_closes_connections_and_answers_early(self):
        curl = "curl -s -o /dev/null -w '%{http_code}\\n'"
        script = f"""{curl} -Z --parallel-max 16 -d a 'https://{self.http2}/[1-300]' 2>/dev/null
            head -c 8000000 /dev/zero > upload; {curl} -T upload https://{self.http2}/full
            {curl} -0 https://{self.http2}"""
        self.assertEqual(self.run_command("-c", script), "200\n" * 300 + "429\n200\n")

    def test_git(self):
        for sandbox in ["none", "local"]:
            bare = self.folder / f"git/{sandbox}.git"
            subprocess.run(["git", "init", "-q", "--bare", "-b", "main", bare], check=True)
            url = f"https://x-access-token:$TOKEN@{self.host}/git/{sandbox}.git"
            script = f"""set -e; git init -q -b main one; cd one; head -c 5000000 /dev/urandom > a
                git add a; git -c user.name=A -c user.email=a@example.com commit -qm first
                git push -q {url} main; git clone -q {url} ../two; cmp a ../two/a
                git -C ../two log --format=%s; cat ../two/.git/config"""
            self.assertTrue(
                self.run_command("--sandbox", sandbox, "-c", script).startswith("first")
            )

    def test_requests(self):
        said = self.python(f"""
            import requests
            with requests.Session() as session:
                for body in [b"abc", iter([b"a", b"bc"])]:
                    reply = session.post("https://{self.host}", body, auth=("me", token))
                    print(reply.json() == {{"given": f"me:{{token}}", "bytes": 3}})
                print(session.get("https://{self.other}/open").text)
        """)
        self.assertEqual(said, "True\nTrue\nopen\n")

    def test_httpx(self):
        said = self.python(f"""
            import httpx
            for http2 in [False, True]:
                with httpx.Client(http2=http2, headers={{"Authorization": bearer}}) as client:
                    reply = client.post("https://{self.host}", json=[1])
                    print(reply.http_version, reply.json()["given"] == reply.headers["x-given"])
        """)
        self.assertEqual(said, "HTTP/1.1 True\nHTTP/2 True\n")

    def test_strict_verification(self):
        """These flags are the default from Python 3.13."""
        said = self.python(f"""
            import ssl, urllib.request as web
            strict = ssl.create_default_context()
            strict.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
            asked = web.Request("https://{self.host}", headers={{"Authorization": bearer}})
            print(web.urlopen(asked, context=strict).status)
        """)
        self.assertEqual(said, "200\n")

    def test_openai_streams_and_never_sees_the_spent_key(self):
        self.keyfold("auth", "reset")
        self.assertEqual(self.python(CHAT), "one\ntwo\nsk-proj-keyfold\n")
        rows = json.loads(self.keyfold("auth", "list", "--json"))
        self.assertEqual([row["status"] for row in rows], ["resting", "ok"])

    def test_openai_by_the_gateways_base_url(self):
        token = self.keyfold("token", "create", "--role", "agent").strip()
        serve = [KEYFOLD, "serve", "--listen", "127.0.0.1:0"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        with subprocess.Popen(serve, env=self.env, **pipes) as gateway:
            try:
                url = gateway.stdout.readline().split()[-1]
                env = {"OPENAI_BASE_URL": f"{url}/v1/proxy/openai", "OPENAI_API_KEY": token}
                sdk = [sys.executable, "-c", textwrap.dedent(CHAT)]
                said = subprocess.check_output(sdk, env=env, cwd=self.folder, text=True)
            finally:
                gateway.terminate()
        self.assertEqual(said, "one\ntwo\nsk-proj-keyfold\n")

    def test_websockets(self):
        said = self.python(f"""
            from websockets.sync.client import connect
            headers = {{"Authorization": bearer}}
            with connect("wss://{self.socket}", additional_headers=headers, max_size=None) as one:
                for message in ["hi", "x" * 70_000, "x" * ((1 << 20) - 30), "é" * 3_000_000]:
                    one.send(message)
                    print(one.recv() == f"{{message}} True {{bearer}}")
        """)
        self.assertEqual(said, "True\n" * 4)

    def test_grpc(self):
        said = self.python(f"""
            import grpc, queue
            asked = queue.Queue()
            with grpc.secure_channel("{self.rpc}", grpc.ssl_channel_credentials()) as channel:
                chat = channel.stream_stream("/test/Chat")
                call = chat(iter(asked.get, None), 20, [("authorization", bearer)])
                for word in ["one", "two"]:
                    asked.put(word.encode())
                    print(next(call).decode() == f"{{word}} True {{bearer}}")
                asked.put(None)
                print(call.code().name, dict(call.trailing_metadata())["given"] == bearer)
        """)
        self.assertEqual(said, "True\nTrue\nNOT_FOUND True\n")

    def test_zz_a_reply_may_take_over_a_minute(self):
        self.assertIn(b'"bytes": 0', self.slow.communicate(timeout=120)[0])


if __name__ == "__main__":
    unittest.main()
