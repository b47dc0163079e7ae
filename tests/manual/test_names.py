"""The commands and options that the manual names are those that --help has."""

import re
from collections.abc import Iterator

from conftest import Shell
from pages import FENCE, PAGES, blocks

Command = tuple[str, ...]
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
GLOBAL = {"--help", "--home", "--profile", "--version", "--json"}
# Other programs' options and commands.
FOREIGN = ("--password", "--security-opt", "--unshare-all", "scan --no-validate")


def tree(shell: Shell, command: Command = ()) -> dict[Command, set[str]]:
    """Each command, with its options."""
    text = shell.must(f"keyfold {' '.join(command)} --help")
    found = {command: set(re.findall(r"^ {2,6}(?:-\w, )?(--[\w-]+)", text, re.M))}
    listed = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    for name in re.findall(r"^  (?!help )([\w-]+)", listed, re.M):
        found |= tree(shell, (*command, name))
    return found


def mentions(page: str, known: dict[Command, set[str]]) -> Iterator[str]:
    """Each piece of code that is about keyfold's command line, less the program's name."""
    for block in blocks("sh", "console", "toml"):
        if block.page == page:
            yield from re.findall(r"(?m)^[^#\n]*?(?<![\w./-])keyfold ([a-z-][^#\n]*)", block.text)
            yield from re.findall(r"#.*?(--[a-z-]+)", block.text)
            yield from map(" ".join, re.findall(r"keyfold (\w+) .*# or: (?:\1 )?(.*)", block.text))
    for section in re.split(r"^## ", FENCE.sub("", PAGES[page]), flags=re.M):
        # A table of commands leaves out the one that its section is named after.
        heading = section.partition("\n")[0]
        start = f"{heading} " if (heading,) in known else ""
        for table in re.findall(r"^\| (?:Command|Option|Form) \|.*\n((?:\|.*\n)+)", section, re.M):
            for cell in re.findall(r"^\| (.*?) \|", table, re.M):
                for code in re.findall("`(.+?)`", cell):
                    yield start + code.removeprefix(start)
        for code in re.findall("`([^`]+)`", section):
            code = " ".join(code.split())
            if re.match(r"--\w|keyfold [a-z-]", code) or (code.partition(" ")[0],) in known:
                yield code.removeprefix("keyfold ")


def parse(code: str, known: dict[Command, set[str]]) -> tuple[Command, list[str]]:
    """The command, which may not exist, and the options that are keyfold's own."""
    code = re.sub(r"'.*?'|\".*?\"", "", code).split(" -- ")[0]
    command: Command = ()
    for word in code.split():
        is_group = any(one[:-1] == command for one in known if one)
        if not is_group or not re.fullmatch("[a-z][a-z-]*", word):
            break
        command += (word,)
    return command, OPTION.findall(code)


def test_the_manual_and_help_name_the_same(shell: Shell) -> None:
    known, wrong, named = tree(shell), [], set()
    for page in PAGES:
        parsed = {code: parse(code, known) for code in mentions(page, known)}
        commands = {command for command, _ in parsed.values()}
        for code, (command, options) in parsed.items():
            owners = [command] if command else known
            offered = set().union(*(known.get(one, ()) for one in owners))
            if (command not in known or set(options) - offered) and not code.startswith(FOREIGN):
                wrong.append(f"{page}.md: {code}")
            # An option by itself counts for each command that its page names.
            for owner in [command] if command else commands:
                named |= {(*owner, option) for option in options}
            named |= {command[:end] for end in range(len(command) + 1)}
    assert wrong == []
    helped = {(*one, option) for one in known for option in known[one] - GLOBAL} | set(known)
    assert sorted(" ".join(one) for one in helped - named) == []
