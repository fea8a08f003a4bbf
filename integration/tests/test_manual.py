"""The manual's commands run, its links lead somewhere, and its tables agree with the code."""

import re

import pytest
import requests

from harness import REPOSITORY, Cli, Connector
from harness.manual import DOCS, README, Page
from walkthrough import Walkthrough

PAGES = [README, *DOCS]
EVERY_PAGE = [
    *PAGES,
    Page(REPOSITORY / "CHANGELOG.md"),
    *(Page(path) for path in sorted(REPOSITORY.glob("integration/**/README.md"))),
]

# How a command begins, and where it is covered instead or why it is not.
NOT_RUN = {
    r"scripts/test|(\w+=\S+ )*integration/run pytest|cargo test": "These run the tests",
    r"scripts/demo": "test_demo.py",
    r"scripts/bench": "It takes minutes and needs a quiet machine",
    r"cargo install": "A release build takes minutes. scripts/test builds from the same lock file",
    r"scripts/package|sudo (apt-get|tar) ": "test_packages.py builds and unpacks both packages",
    r"sudo (systemctl|useradd|install) |sudoedit|journalctl": "They change or need the system",
    r"docker|kubectl|export MARKLOGIC_PASSWORD": "They need a container engine",
    r"ml-pulsar pipelines": "test_pipelines.py, which has an HBase. Only the flags are read here",
}


def is_run(command):
    return not any(re.match(start, str(command)) for start in NOT_RUN)


def set_the_scene(page, walk, request):
    """Provides what a page takes for granted."""
    for name, text in page.files().items():
        (walk.folder / name).parent.mkdir(exist_ok=True)
        (walk.folder / name).write_text(text)
    match page.path.name:
        case "files.md":
            (walk.folder / "incoming").mkdir()
        case "migration.md":
            # A host's `get` masks a password that a Java worker shows, so this is a reference.
            settings = walk.stand_in.settings(mlPassword="${env:ML_PASSWORD}")
            flags = "--inputs", walk.namespace.topic("orders"), "--sink-config", settings
            sink = Connector(walk.worker, "sinks", walk.namespace, "orders")
            sink.create(*flags, guarantee="ATLEAST_ONCE")
        case "pulsar.md":
            (walk.folder / "ca.pem").symlink_to(request.getfixturevalue("certificates").ca)
            (walk.folder / "pulsar-token").write_text("token")
        case "tubes.md":
            orders = [f'{{"id": {number}}}\n' for number in range(100)]
            (walk.folder / "orders.jsonl").write_text("".join([*orders, "{\n", "[\n"]))


@pytest.mark.parametrize("page", [it for it in PAGES if any(map(is_run, it.commands()))], ids=str)
def test_commands_run(page, request, tmp_path, pulsar, namespace, stand_in, new_database):
    with Walkthrough(tmp_path, pulsar, namespace, stand_in, new_database) as walk:
        set_the_scene(page, walk, request)
        for command in filter(is_run, page.commands()):
            walk.run(command)


def test_commands_that_are_not_run_name_real_flags_and_files():
    commands = [it for page in PAGES for it in page.commands() if not is_run(it)]
    assert [it for it in NOT_RUN if not any(re.match(it, str(one)) for one in commands)] == []
    for command in commands:
        if command.words[0] == "ml-pulsar":
            Cli()(*command.words[1:], "--help")
        for word in command.words:
            if word.startswith(("configs/", "integration/", "packaging/", "scripts/")):
                assert (REPOSITORY / word).exists(), command
            elif word.startswith("tests/"):
                assert (REPOSITORY / "integration" / word).exists(), command


def test_links_and_anchors_resolve():
    def resolves(page, link):
        name, _, anchor = link.partition("#")
        target = page.path.parent / name if name else page.path
        return target.exists() and (not anchor or anchor in Page(target).anchors())

    links = [(page, link) for page in EVERY_PAGE for link in page.links()]
    assert [f"{page}: {link}" for page, link in links if not resolves(page, link)] == []
    assert {str(page) for page in DOCS} <= set(README.links())


def test_a_unit_test_compares_each_page_of_settings_with_the_code():
    sources = (path.read_text() for path in REPOSITORY.glob("connectors/*/src/**/*.rs"))
    tests = "".join(source for source in sources if "::fields" in source)
    compared = set(re.findall(r'include_str!\("[./]*(docs/[\w-]+\.md)"\)', tests))
    # The keys of tubes are no connector's.
    tabled = {str(page) for page in DOCS if "| Key | Default | Meaning |" in page.text}
    assert tabled - {"docs/tubes.md"} == compared


@pytest.mark.parametrize("kind", ["sinks", "sources"])
def test_the_readme_leads_to_every_setting_of_every_type(kind, shared_host):
    builtin = f"{shared_host.url}/admin/v3/{kind}/builtin{kind}"
    for name in (it["name"] for it in requests.get(builtin, timeout=30).json()):
        row = re.search(rf"^\| \[.*?\]\((docs/.*?)\).*`{name}`", README.text, re.M | re.I)
        assert row, f"the README's table lacks {name}"
        rows = set(re.findall(r"^\| `(.*?)` \|", Page(REPOSITORY / row[1]).text, re.M))
        fields = requests.get(f"{builtin}/{name}/configdefinition", timeout=30).json()
        assert {field["fieldName"] for field in fields} <= rows, name
