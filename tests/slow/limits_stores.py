"""The cases of `limits.py` for what a home stores or imports."""

import json
from collections.abc import Callable
from functools import partial

from harness import ASKS, expect
from limits_shared import (
    COMMENTS,
    DEEP,
    ENV,
    FILE,
    LAST,
    MASK,
    POLICY,
    PROSE,
    STATEMENTS,
    alias_bomb,
    event,
    generated,
    noise,
    past,
    refuses,
    under,
    verdict_on,
    wide_aliases,
)
from limits_trial import (
    KEY,
    KIB,
    MIB,
    PROFILE,
    Act,
    Case,
    Shape,
    Trial,
    nested,
    numbered,
    repeated,
    same,
)


def refuses_file(name: str, words: str, shape: Shape | None = None, says: str = "4 MiB") -> Act:
    """With no shape, the file has no end."""

    def act(trial: Trial, size: int) -> None:
        trial.path(name).unlink(missing_ok=True)
        if shape:
            trial.write(name, shape(size))
        else:
            trial.path(name).symlink_to("/dev/zero")
        trial.run(words, status=1, says=says)

    return act


TINY = numbered(lambda n: f"V{n:x}=1\n", end=LAST)
SECRETS = numbered(lambda n: f"KEY_{n}_TOKEN={generated(n)}\n", end=LAST)
ALIKE = numbered(lambda n: f"KEY_{n}_TOKEN={generated(0)}{n}\n", end=LAST)
ONE_NAME = numbered(lambda n: f"OLD_TOKEN={generated(n)}\n", end=LAST)
CHAIN = numbered(lambda n: f"V{n + 1}=${{V{n}}}\n", "V0=fake-pw\n", LAST)
SECRET_CHAIN = numbered(lambda n: f"V{n + 1}_PW=${{V{n}_PW}}\n", "V0_PW=fake-pw\n", LAST)
EXPANSIONS = repeated("${A}", "A=x\nB=", f"\n{LAST}")
VALUE_LINES = numbered(lambda n: f"{generated(n)}\n", 'BIG_TOKEN="', f'"\n{LAST}')
VALUE_FIELDS = numbered(
    lambda n: f'"k{n}_token":"{generated(n)}",', "BIG_TOKEN='{", f'"z":1}}\'\n{LAST}'
)


def one_value(size: int) -> str:
    return f"BIG_TOKEN={noise(size - 100)}\n{LAST}"


def doubling(levels: int) -> str:
    return "V0=xx\n" + "".join(f"V{n + 1}=${{V{n}}}${{V{n}}}\n" for n in range(levels))


def loads(shape: Shape, name: str = ENV) -> Act:
    def act(trial: Trial, size: int) -> None:
        trial.write(name, shape(size))
        same(trial.run("redact", stdin=f"it is {KEY}\n"), f"it is {MASK}\n")

    return act


def with_env(shape: Shape, words: str, says: str, stdin: str = "") -> Act:
    def act(trial: Trial, size: int) -> None:
        trial.write(ENV, shape(size))
        trial.run(words, stdin=stdin, says=says)

    return act


def imports(shape: Shape, option: str = "") -> Act:
    def act(trial: Trial, size: int) -> None:
        trial.run(f"import dotenv -p new {option}", trial.write("work/source", shape(size)))
        same(trial.run("secret get API_TOKEN -p new"), f"{KEY}\n")

    return act


def expands(trial: Trial, levels: int) -> None:
    trial.write(ENV, doubling(levels))
    same(trial.run(f"secret get V{levels}"), "xx" * 2**levels + "\n")


def masks_itself(shape: Shape) -> Act:
    def act(trial: Trial, size: int) -> None:
        trial.write(ENV, f"API_TOKEN={shape(size)}\n")
        same(trial.run("redact", stdin=f"< {shape(size)} >\n"), f"< {MASK} >\n")

    return act


def keeps_value(trial: Trial, size: int) -> None:
    trial.run("secret set BIG_TOKEN", stdin=noise(size))
    same(trial.run("secret get BIG_TOKEN"), noise(size) + "\n")


def overfills_env(trial: Trial, size: int) -> None:
    trial.write(ENV, COMMENTS(size))
    trial.run("secret set API_TOKEN", stdin=KEY, status=1, says="4 MiB")
    same(trial.path(ENV).read_bytes(), COMMENTS(size))


def overfills_environment(trial: Trial, size: int) -> None:
    """Linux starts no program with a variable of over 128 KiB."""
    trial.run("secret set BIG_TOKEN", stdin=noise(size))
    trial.run("run -- true", status=125, says="128 KiB")


def fetches(trial: Trial, size: int) -> None:
    argv = ["cat", trial.write("value", noise(size))] if size else ["yes"]
    trial.write(POLICY, f"[commands.it]\nargv = {json.dumps(argv)}\n")
    trial.write(ENV, "BIG_TOKEN=ref+cmd://it\n")
    if 0 < size <= MIB:
        same(trial.run("secret get BIG_TOKEN"), noise(size) + "\n")
    else:
        trial.run("secret get BIG_TOKEN", status=1, says="1 MiB")


def pools_key(trial: Trial, size: int) -> None:
    trial.run("auth add openai", stdin=noise(size))
    same(trial.run("run --raw -- printenv OPENAI_API_KEY"), noise(size) + "\n")


def audits(trial: Trial, size: int) -> None:
    trial.run("check -c true")
    log = trial.path("home/state/audit/acme/current.jsonl")
    for number in range(1, 17):
        log.with_name(f"{number:06}.jsonl").write_text(repeated(log.read_text())(size // 16))
    trial.run("secret get API_TOKEN")
    actions = [record["action"] for record in trial.report("audit --last 2")]
    expect(actions == ["check", "secret.get"], actions)


def listing(start: str, item: Callable[[int], str]) -> Shape:
    return numbered(lambda n: f'"{item(n)}",', f"{start} = [", "]\n")


DENY = listing("[approvals]\ndeny", lambda n: f"tool{n} publish*")
PUBLIC = listing("public", lambda n: f"*_NAME{n}_*")
POOLS = numbered(lambda n: f'[pools."custom:p{n}"]\nstrategy = "random"\n')
BINDINGS = numbered(lambda n: f'V{n} = ["h{n}.example"]\n', "[egress.hosts]\n")


def globs_and_statements(trial: Trial, size: int) -> None:
    trial.write(POLICY, DENY(size))
    verdict_on(trial, STATEMENTS(size) + "\ntool0 publish", "deny", "")


def many_globs(trial: Trial, size: int) -> None:
    trial.write(POLICY, DENY(size))
    verdict_on(trial, "tool9999 publish", "deny", "")


def many_stars(trial: Trial, size: int) -> None:
    trial.write(POLICY, f'[approvals]\ndeny = ["echo {"*a" * 200}*b"]\n')
    verdict_on(trial, repeated("a", "echo ")(size), "allow", "")


def globs_and_names(trial: Trial, size: int) -> None:
    trial.write(POLICY, PUBLIC(size))
    loads(TINY)(trial, size)


def blocks(trial: Trial, size: int) -> None:
    trial.write("home/list.txt", numbered(lambda n: f"0.0.0.0 ads{n}.example\n")(size))
    trial.write(POLICY, '[egress]\nblock_files = ["list.txt"]\n')
    call = event("PreToolUse", "WebFetch", '{"url": "https://ads999.example/"}')
    trial.run("hook claude-code", stdin=call, says="blocked-site")


FIELDS = numbered(lambda n: f'"k{n}_token":"{generated(n)}",', "{", f'"password":"{KEY}"}}')


def keeps_file(shape: Shape) -> Act:
    def act(trial: Trial, size: int) -> None:
        text = shape(size)
        trial.run("files add key --env KEY_FILE", stdin=text)
        same(trial.run("run --raw -c", 'cat "$KEY_FILE"'), text)
        same(trial.run("redact", stdin=KEY), MASK)

    return act


def holds_files(shape: Shape, each: int, fits: bool = True) -> Act:
    def act(trial: Trial, number: int) -> None:
        text = shape(each)
        for n in range(number):
            trial.write(f"{PROFILE}/files/{n:04}", text.replace("fake", f"{n:04}"))
        wanted = f"run --file {number - 1:04} -c"
        if fits:
            same(trial.run(wanted, 'cat "$KEYFOLD_FILES"/* | wc -c'), f"{len(text)}\n")
        else:
            trial.run(wanted, "true", status=125, says="4,096 files|32 MiB")

    return act


def writes(kind: str, name: str, shape: Shape) -> Act:
    def act(trial: Trial, size: int) -> None:
        trial.run(f"pending write {kind} {name}", stdin=shape(size))
        folder = "memories" if kind == "memory" else "skills"
        same(trial.path(f"{PROFILE}/{folder}/{name}").read_bytes(), shape(size))

    return act


def rewrites(trial: Trial, size: int) -> None:
    old, new = (numbered(partial("{} {}\n§\n".format, word))(size * 3 // 4) for word in "ab")
    trial.write(f"{PROFILE}/memories/MEMORY.md", old)
    trial.run("pending stage memory MEMORY.md", stdin=new)
    [staged] = trial.report("pending list")
    trial.run("pending show", staged["id"], says=r"\+b 9\n")


def crowds(trial: Trial, number: int) -> None:
    for n in range(number):
        trial.run(f"pending stage memory {n}.md", stdin=PROSE)
    same(str(len(trial.report("pending list"))), str(number))
    trial.run("pending stage memory more.md", stdin=PROSE, status=1, says="128")


def fills_shelf(each: int, says: str) -> Act:
    def act(trial: Trial, number: int) -> None:
        for n in range(number - 1):
            with trial.path(f"{PROFILE}/memories/{n}.md").open("wb") as file:
                file.truncate(each)
        text = repeated("a")(each)
        trial.run("pending write memory last.md", stdin=text)
        trial.run("pending write memory more.md", stdin=text, status=1, says=says)

    return act


HERMES = "import hermes ../hermes"
ALLOWED = numbered(lambda n: f"- tool{n} *\n", "command_allowlist:\n", f"- {ASKS}\n")
PROVIDERS = numbered(
    lambda n: f"- {{name: p{n}, api_key: {generated(n)}}}\n", "custom_providers:\n"
)
ENTRIES = numbered(
    lambda n: f'{{"id":"e{n}","access_token":"{generated(n)}"}},',
    '{"credential_pool":{"openrouter":[',
    "{}]}}",
)


def imports_hermes(name: str, shape: Shape, words: str, says: str) -> Act:
    def act(trial: Trial, size: int) -> None:
        trial.write(f"hermes/{name}", shape(size))
        trial.run(HERMES)
        trial.run(f"-p default {words}", says=says)

    return act


CASES = [
    under("env: tiny variables", loads(TINY), FILE),
    under("env: distinct secrets", loads(SECRETS), FILE),
    under("env: secrets that start alike", loads(ALIKE), FILE),
    under("env: one name many times", loads(ONE_NAME), FILE),
    under("env: one huge value", loads(one_value), FILE),
    under("env: a value of many lines", loads(VALUE_LINES), FILE),
    under("env: a value of many JSON fields", loads(VALUE_FIELDS), FILE),
    under("env: a chain of expansions", loads(CHAIN), FILE),
    under("env: a chain of secrets", loads(SECRET_CHAIN), FILE),
    under("env: many expansions in a value", loads(EXPANSIONS), FILE),
    under("env: list tiny variables", with_env(TINY, "secret list", "API_TOKEN"), FILE),
    under("env: doctor on secrets", with_env(SECRETS, "doctor", "API_TOKEN"), FILE),
    under("env: seal many secrets", with_env(SECRETS, "secret seal", "API_TOKEN"), MIB),
    under("env: unset many lines", with_env(ONE_NAME, "secret unset OLD_TOKEN", "OLD"), FILE),
    under(
        "env: run with many secrets",
        with_env(SECRETS, "run -- printenv API_TOKEN", "REDACTED"),
        MIB,
    ),
    under("env: import over 20,000 variables", imports(TINY), 200 * KIB),
    past(
        "env: import too many", refuses_file("work/a", "import dotenv a", TINY, "20,000"), MIB, 128
    ),
    under("env: import secrets", imports(SECRETS), MIB),
    under("env: import a chain with --expand", imports(CHAIN, "--expand"), 128 * KIB),
    Case("env: doubled to under 4 MiB", expands, 19),
    past("env: doubled without end", refuses_file(ENV, "redact", doubling), 60),
    past(
        "env: doubled with --expand",
        refuses_file("work/source", "import dotenv source --expand", doubling),
        60,
    ),
    Case("env: exactly 4 MiB", loads(repeated("\n", LAST)), FILE),
    past("env: a byte over", refuses_file(ENV, "redact", repeated("\n")), FILE + 1),
    past("env: endless", refuses_file(ENV, "redact")),
    past("env: endless import", refuses("import dotenv /dev/stdin", "4 MiB")),
    past(
        "env: endless import with --expand", refuses("import dotenv /dev/stdin --expand", "4 MiB")
    ),
    past("env: set in a full file", overfills_env, FILE),
    under("value: 1 MiB", keeps_value, MIB),
    under("value: masked whole", masks_itself(noise), MIB),
    under("value: periodic, masked whole", masks_itself(repeated("fake7Qx")), MIB),
    past("value: a byte over", refuses("secret set BIG", "1 MiB"), MIB + 1),
    past("value: endless", refuses("secret set BIG", "1 MiB")),
    Case("value: too large for a command", overfills_environment, 128 * KIB),
    Case("value: 1 MiB from a program", fetches, MIB),
    past("value: a byte over from a program", fetches, MIB + 1),
    past("value: endless from a program", fetches),
    Case("value: a pool's key of 16 KiB", pools_key, 16 * KIB),
    past("value: a pool's key a byte over", refuses("auth add openai", "16 KiB"), 16 * KIB + 1),
    past("value: an endless login", refuses("auth add anthropic --oauth", "1 MiB")),
    under("policy: deny globs", many_globs, FILE),
    under("policy: deny globs and statements", globs_and_statements, 100 * KIB),
    under("policy: a glob of many stars", many_stars, MIB),
    under("policy: public globs", loads(PUBLIC, POLICY), FILE),
    under("policy: public globs and variables", globs_and_names, 64 * KIB),
    under("policy: pools", loads(POOLS, POLICY), FILE),
    under("policy: bindings", loads(BINDINGS, POLICY), FILE),
    under("policy: a blocklist", blocks, FILE),
    past(
        "policy: deep arrays",
        refuses_file(POLICY, "redact", lambda size: "public = " + DEEP(size), "line 1|:1:"),
        MIB,
        128,
    ),
    past(
        "policy: deep keys",
        refuses_file(POLICY, "redact", repeated("a.", end="a = 1"), "line 1|:1:"),
        MIB,
        128,
    ),
    past("policy: a byte over", refuses_file(POLICY, "redact", repeated("\n")), FILE + 1),
    past("policy: endless", refuses_file(POLICY, "redact")),
    past("policy: endless to apply", refuses("profile apply /dev/stdin", "4 MiB")),
    past("home: endless settings", refuses_file("home/keyfold.toml", "redact")),
    past("home: endless pools", refuses_file(f"{PROFILE}/auth.json", "auth list")),
    past("home: endless grants", refuses_file(f"{PROFILE}/grants.json", "approvals grants")),
    past("home: endless links", refuses_file("home/state/links.json", "profile show")),
    past(
        "home: a host's endless settings",
        refuses_file(".claude/settings.json", "hook install claude-code", says="MiB"),
    ),
    under("home: the end of a long audit log", audits, 64 * MIB, cap_mb=64),
    under("files: JSON fields", keeps_file(FIELDS), MIB),
    under("files: opaque", keeps_file(noise), MIB),
    under("files: short lines", keeps_file(numbered(lambda n: f"w{n:x}\n")), MIB),
    under("files: deep JSON", keeps_file(nested("[", "1", "]")), MIB),
    under("files: deep YAML", keeps_file(repeated("- ", "a:\n", "b\n")), MIB),
    Case("files: an alias bomb", keeps_file(alias_bomb), 12),
    Case("files: 64 alias bombs", holds_files(alias_bomb, 12), 64),
    under("files: aliases of a long text", keeps_file(wide_aliases), MIB - KIB),
    past("files: a byte over", refuses("files add key", "1 MiB"), MIB + 1),
    past("files: endless", refuses("files add key", "1 MiB")),
    under("files: 4,096", holds_files(FIELDS, 100), 4096),
    Case("files: 4,097", holds_files(FIELDS, 100, False), 4097),
    under("files: 32 MiB of secrets", holds_files(FIELDS, MIB), 32, 15, 1024),
    Case("files: 33 MiB", holds_files(repeated(" ", "{", "}"), MIB, False), 33),
    under("staged: memory entries", writes("memory", "MEMORY.md", repeated("a\n§\n")), MIB),
    under("staged: a skill's file", writes("skill", "tidy/notes.md", repeated("a")), MIB),
    under("staged: a diff of every line", rewrites, MIB),
    past("staged: a byte over", refuses("pending write memory a.md", "1 MiB"), MIB + 1),
    past("staged: endless", refuses("pending stage skill a/b.md", "1 MiB")),
    Case("staged: 128 that wait, and one more", crowds, 128),
    Case("staged: 8,192 entries, and one more", fills_shelf(1, "8,192"), 8192),
    Case("staged: 128 MiB, and one more", fills_shelf(MIB, "128 MiB"), 128),
    under(
        "hermes: an allowlist",
        imports_hermes("config.yaml", ALLOWED, f"check -- {ASKS}", "^allow"),
        MIB,
    ),
    under(
        "hermes: providers",
        imports_hermes("config.yaml", PROVIDERS, "secret list", "P99_API_KEY"),
        256 * KIB,
    ),
    under(
        "hermes: pool entries", imports_hermes("auth.json", ENTRIES, "auth list", "e99 "), 512 * KIB
    ),
    past(
        "hermes: an alias bomb",
        refuses_file("hermes/config.yaml", HERMES, alias_bomb, "config.yaml"),
        12,
        256,
    ),
    Case(
        "hermes: aliases of a long text",
        refuses_file("hermes/config.yaml", HERMES, wide_aliases, "config.yaml"),
        FILE,
    ),
    past(
        "hermes: deep YAML",
        refuses_file("hermes/config.yaml", HERMES, repeated("- ", "a:\n", "b\n"), "config.yaml"),
        FILE,
    ),
    past(
        "hermes: deep JSON",
        refuses_file("hermes/auth.json", HERMES, nested('{"a":', "", "}"), "auth.json"),
        FILE,
    ),
    past("hermes: endless", refuses_file("hermes/config.yaml", HERMES)),
]
