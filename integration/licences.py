"""Checks the licences of the crates in the binary, and prints the notices that they ask for.

It needs only Cargo and Python's own library, so that it also runs where packages are built.
"""

import ast
import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

Crate = dict[str, Any]

REPOSITORY = Path(__file__).resolve().parents[1]
ALLOWED = {
    "0BSD",
    "Apache-2.0",
    "Apache-2.0 WITH LLVM-exception",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "BSL-1.0",
    "CC0-1.0",
    "CDLA-Permissive-2.0",
    "ISC",
    "MIT",
    "MIT-0",
    "Unicode-3.0",
    "Zlib",
}
NOTICE_FILE = re.compile(r"(licen[cs]e|copyright|notice)(?!.*\.(rs|c|h|py)$)", re.IGNORECASE)


def is_allowed(expression: str) -> bool:
    """Whether an SPDX expression can be met. Older crates write a slash for OR."""

    def as_python(word: re.Match[str]) -> str:
        return word[0].lower() if word[0] in {"AND", "OR"} else str(word[0] in ALLOWED)

    def holds(node: ast.expr) -> bool:
        if isinstance(node, ast.BoolOp):
            return (all if isinstance(node.op, ast.And) else any)(map(holds, node.values))
        return isinstance(node, ast.Constant) and node.value is True

    logic = re.sub(r"[^\s()]+( WITH [^\s()]+)?", as_python, expression.replace("/", " OR "))
    try:
        return holds(ast.parse(logic, mode="eval").body)
    except SyntaxError:
        return False


def output_of(command: str) -> str:
    return subprocess.check_output(command.split(), cwd=REPOSITORY, text=True)


def linked_crates() -> list[Crate]:
    tree = output_of("cargo tree --locked --package ml-pulsar --edges normal --prefix none")
    linked = set(re.findall(r"^(\S+) v(\S+)", tree, re.MULTILINE))
    host = output_of("rustc --print host-tuple")
    metadata = output_of(f"cargo metadata --locked --format-version 1 --filter-platform {host}")
    crates = json.loads(metadata)["packages"]
    return [it for it in crates if it["source"] and (it["name"], it["version"]) in linked]


def texts_of(crate: Crate) -> set[str]:
    """Those of bundled C libraries too."""
    files = Path(crate["manifest_path"]).parent.rglob("*")
    notices = (it for it in files if NOTICE_FILE.match(it.name) and it.is_file())
    return {it.read_text(errors="replace").strip() for it in notices}


def notices(crates: list[Crate]) -> str:
    lines = ["ml-pulsar contains these crates. The licence texts that they ship follow.", ""]
    users = defaultdict(list)
    for crate in crates:
        name, texts = f"{crate['name']} {crate['version']}", texts_of(crate)
        lines.append(f"{name} ({crate['license']}) {crate['repository'] or ''}".strip())
        if not texts and crate["authors"]:
            lines.append(f"  by {', '.join(crate['authors'])}")
        for text in sorted(texts):
            users[text].append(name)
    for text, names in users.items():
        lines += ["", "=" * 80, *names, "=" * 80, "", text]
    return "\n".join(lines)


def main() -> None:
    crates = linked_crates()
    if refused := [it for it in crates if not is_allowed(it["license"] or "")]:
        sys.exit("\n".join(f"{it['name']} has the licence {it['license']}" for it in refused))
    print(notices(crates) if sys.argv[1:] == ["--notices"] else f"{len(crates)} crates pass")


if __name__ == "__main__":
    main()
