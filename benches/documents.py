"""Counts the Markdown files on this machine that `keyfold scan context` would keep from a model.

They are those of the cargo registry's cache and of Python's installed packages. It fails at 0.5%.
`--show` prints each finding.
"""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import corpus

KEYFOLD = corpus.ROOT / "target" / "release" / "keyfold"


def trees() -> dict[str, list[Path]]:
    """Python's are the system's packages, and those of the environments under `target`."""
    python = [
        Path(sysconfig.get_paths()["purelib"]),
        Path("/usr/lib/python3/dist-packages"),
        *(corpus.ROOT / "target").glob("*/lib/*/site-packages"),
        *(corpus.ROOT / "target").glob("*/*/lib/*/site-packages"),
    ]
    roots = {"cargo": [corpus.CARGO_HOME / "registry" / "src"], "Python": python}
    return {
        # A wheel's description, which is mostly Markdown, is in its METADATA.
        name: sorted(
            {
                path.resolve()
                for root in folders
                for pattern in ("*.md", "*.dist-info/METADATA")
                for path in root.rglob(pattern)
                if path.is_file()
            }
        )
        for name, folders in roots.items()
    }


def is_blocked(path: Path) -> bool:
    command = [str(KEYFOLD), "scan", "text", "--json", "--scope", "context", str(path)]
    ran = subprocess.run(command, capture_output=True, env={"HOME": "/nonexistent"}, check=False)
    findings = json.loads(ran.stdout)["findings"]
    for one in findings[:3] if "--show" in sys.argv else []:
        print(f"{'/'.join(path.parts[-3:])}:{one['line']}: {one['rule']}: {one['excerpt']}")
    return bool(findings)


def main() -> None:
    for name, files in trees().items():
        blocked = sum(map(is_blocked, files))
        print(f"{name}: {blocked} of {len(files)} files blocked ({blocked / len(files):.2%})")
        if blocked * 200 >= len(files):
            sys.exit("0.5% or more were blocked")


if __name__ == "__main__":
    main()
