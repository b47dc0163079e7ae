"""Seeded inputs for `interfaces.py`, of kinds that no other benchmark has."""

import base64
import itertools
import random
from collections.abc import Callable, Iterator
from functools import cache

Maker = Callable[[random.Random], str]

ENGLISH = """account basket border cache client column count default event field filter format
header index invoice item key label layout length member message module number option order
parent price query record region report result route session shipment status stock supplier table
target token total update user value version widget window""".split()
LANGUAGES = [
    "der die und für über Größe Änderung Straße können müssen Schlüssel Übersicht später Bücher",
    "le la et à été déjà très première fenêtre numéro reçu français où élève réponse clé",
    "и в не на что склад заказ отчёт поставщик сегодня количество страница город время ключ",
    "και το να της παραγγελία αποθήκη σήμερα τιμή πελάτης σελίδα χρόνος πόλη",
    "注文 在庫 の を に は 確認します 本日 価格 東京 お客様 ページ 更新されました",
    "في من على الطلب المخزن اليوم السعر العميل الصفحة المدينة الوقت",
]


def words(rng: random.Random, count: int, between: str = " ") -> str:
    return between.join(rng.choices(ENGLISH, k=count))


def html(rng: random.Random) -> str:
    name, number = words(rng, 2, "-"), rng.randrange(10**6)
    return (
        f'<div class="{name}" data-key="{number}" style="margin:{number % 9}px">\n'
        f"  <!-- {words(rng, 3)} -->\n"
        f'  <a href="https://shop.example/{name}?id={number}&amp;ref=top">{words(rng, 3)}</a>\n'
        f"  <p>{words(rng, 14)} &mdash; <em>{words(rng, 2)}</em></p>\n</div>\n"
    )


def csv(rng: random.Random) -> str:
    day = f"2024-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"
    who = f"{words(rng, 2, '.')}@shop.example"
    return f'{rng.randbytes(16).hex()},{day},{who},"{words(rng, 4)}",{rng.random() * 900:.2f}\n'


def minified(rng: random.Random) -> str:
    (a, b, c), (one, two, three) = rng.sample("abcdefnrst", 3), rng.sample(ENGLISH, 3)
    return (
        f"function {a}{rng.randrange(9999)}({b},{c}){{var {a}={b}.{one}||{{}};return {c}&&"
        f'"{two}"==={a}.type?{{{one}:{c}.{three},{two}:!0}}:{b}.map({a}=>{a}.{three}+1)}};'
    )


def history(rng: random.Random) -> str:
    path, line = f"src/{words(rng, 2, '/')}.go", rng.randrange(900)
    changes = (
        f"{rng.choice('+-  ')}\t{words(rng, 1)} := {words(rng, 2, '.')}({words(rng, 2, ', ')})\n"
        for _ in range(12)
    )
    return (
        f"commit {rng.randbytes(20).hex()}\nAuthor: A Person <{words(rng, 1)}@shop.example>\n\n"
        f"    {words(rng, 7)}\n\ndiff --git a/{path} b/{path}\n"
        f"index {rng.randbytes(4).hex()}..{rng.randbytes(4).hex()} 100644\n"
        f"--- a/{path}\n+++ b/{path}\n@@ -{line},9 +{line},9 @@\n{''.join(changes)}\n"
    )


def prose(rng: random.Random) -> str:
    language = rng.choice(LANGUAGES).split()
    return " ".join(" ".join(rng.choices(language, k=9)) + "." for _ in range(3)) + "\n\n"


def blob(rng: random.Random) -> str:
    return base64.encodebytes(rng.randbytes(57 * 4)).decode()


TEXTS: dict[str, Maker] = {
    "HTML": html,
    "CSV": csv,
    "minified JS": minified,
    "`git log -p`": history,
    "non-English prose": prose,
    "base64": blob,
}


def mixed(rng: random.Random) -> str:
    return rng.choice(list(TEXTS.values()))(rng).rstrip("\n") + "\n"


def notes(rng: random.Random) -> str:
    return f"## {words(rng, 2)}\n\n- `{words(rng, 2, '_')}`: {words(rng, 9)}.\n\n{prose(rng)}"


def entry(rng: random.Random) -> str:
    return f"{words(rng, 8)}: {prose(rng).strip()}\n§\n"


def stage(rng: random.Random) -> str:
    one, two = rng.sample(ENGLISH, 2)
    filters = [f"grep -v '{one}'", f"sed 's/{one}/{two}/g'", "sort -u", "awk '{print $2}'"]
    return f"{rng.choice(filters)} | "


def shell(rng: random.Random) -> str:
    one, two = rng.sample(ENGLISH, 2)
    return rng.choice(
        [
            f'for f in {one}/*.csv; do\n  wc -l "$f" >> {two}.txt\ndone\n',
            f'if [ -d {one} ]; then\n  cp -r {one} "out/{two}"\nfi\n',
            f'{one}=$(git log -1 --format=%h -- {two})\necho "{two}: ${one}"\n',
            f"mkdir -p out/{one} && tar -czf out/{one}/{two}.tgz {two}\n",
        ]
    )


def python(rng: random.Random) -> str:
    one, two, three = rng.sample(ENGLISH, 3)
    return (
        f"def {one}_{rng.randrange(9999)}({two}):\n"
        f'    with open("{three}.json") as file:\n'
        f'        return [row["{one}"] for row in json.load(file) if row != {two}]\n\n'
    )


@cache
def text(maker: Maker, size: int) -> str:
    """As many whole pieces as fit in `size` bytes. Past a megabyte they repeat."""
    rng = random.Random(3)

    def fresh() -> Iterator[str]:
        made = 0
        while made < 10**6:
            made += len(piece := maker(rng))
            yield piece

    pieces = []
    for piece in itertools.cycle(fresh()):
        if (size := size - len(piece.encode())) < 0:
            break
        pieces.append(piece)
    return "".join(pieces)


def amount(size: int) -> str:
    return f"{size // 10**6} MB" if size >= 10**6 else f"{size // 1000} kB"
