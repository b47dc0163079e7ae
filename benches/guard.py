"""Times the guard beside Hermes' own. `benches/run` starts it. No command is run."""

import json
import statistics
import subprocess
import sys
import time

from tools.approval import detect_dangerous_command, detect_hardline_command

import corpus
import harmless
from timing import seconds, table


def ours(commands: list[str]) -> list[float]:
    """Microseconds for each."""
    path = corpus.WORK / "timed.json"
    path.write_text(json.dumps(commands))
    return [taken / 1e3 for taken in json.loads(subprocess.check_output([sys.argv[1], path]))]


def hermes(command: str) -> float:
    rounds = []
    for _ in range(3):
        start = time.perf_counter()
        detect_hardline_command(command)
        detect_dangerous_command(command)
        rounds.append((time.perf_counter() - start) * 1e6)
    return statistics.median(rounds)


def heredoc(kilobytes: int) -> str:
    line = "Run `make` (it's quick), then check $PWD/build; it must not be empty.\n"
    return f"cat > notes.md <<'EOF'\n{line * (kilobytes * 1000 // len(line))}EOF"


def main() -> None:
    cases = (corpus.ROOT / "crates" / "guard" / "tests" / "commands.txt").read_text().splitlines()
    sets = {
        "real lines": harmless.commands()[::4],
        "the tests' cases": [c.replace("⏎", "\n") for c in cases if c and c[0] not in "#["],
        **{f"{size} kB here-document": [heredoc(size)] for size in (4, 100, 1000)},
    }
    rows = []
    for name, commands in sets.items():
        mine = statistics.median(ours(commands))
        beside = "not run"
        if len(commands[0]) < 5000:
            theirs = statistics.median(map(hermes, commands))
            beside = f"{theirs:.0f} ({theirs / mine:.0f}x)"
        rows.append([name, f"{mine:.1f}", beside])
    table(["median µs", "keyfold", "Hermes"], rows)

    home = corpus.WORK / "guard"
    (home / "profiles" / "a").mkdir(parents=True, exist_ok=True)
    secrets = (f"S{n}_TOKEN={value}\n" for n, value in enumerate(corpus.values(50)))
    (home / "profiles" / "a" / ".env").write_text("".join(secrets))
    check = [str(harmless.KEYFOLD), "--home", str(home), "check", "-c", "git log -5 | grep fix"]
    sh, *checks = seconds([["sh", "-c", "/bin/true"], check, [*check, "-p", "a"]], 1000)
    names = ["`keyfold check`", "with a profile of 50 secrets, audited"]
    table(
        ["as a process", "ms", "x `sh -c /bin/true`"],
        [[n, f"{t * 1e3:.2f}", f"{t / sh:.1f}"] for n, t in zip(names, checks, strict=True)],
    )


if __name__ == "__main__":
    main()
