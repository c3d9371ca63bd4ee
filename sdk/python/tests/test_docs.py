"""The README and the pages under docs/, checked by their own text.

A page's Python, and its shell blocks that call `tollbook` or `curl`, run after the README's quick start, on a gate of
their own. A comment that begins with a verdict, or follows a `print`, must match the output. To leave a block out, put
`<!-- not run: WHY -->` on the line above it.
"""

import functools
import os
import re
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import tollbook
from tollbook.server import binary

ROOT = Path(__file__).parents[3]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]
# Their commands are only checked against the help.
NOT_RUN = ("performance", "testing")

FENCE = re.compile(r"(<!-- not run: [^\n]+ -->\n)?^( *)```(\w*)\n(.*?)^\2```$", re.M | re.S)
VERDICT = "(allow|audit|escalate|deny)"
INVOCATION = r"(?:^ *|[$|:;&] |\(|=\S+ )tollbook (.+)"
SETTINGS = r"^(listen|tls|public_url|console|notify|export|retention|sources|cluster):"


def blocks(page, language):
    found = FENCE.findall(page.read_text())
    return [textwrap.dedent(code) for left_out, _, kind, code in found if kind == language and not left_out]


def shell_examples(page):
    return [block for block in blocks(page, "sh") if re.search("^(tollbook|curl) ", block, re.M)]


def prose(page):
    return FENCE.sub("", page.read_text())


def each_page(having=bool):
    return pytest.mark.parametrize("page", [page for page in PAGES if having(page)], ids=lambda page: page.stem)


def run(*argv, **options):
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A newcomer's, with the program on the path and none of its variables set."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/tollbook").symlink_to(Path(binary()).absolute())
    (tmp_path / ".curlrc").write_text("fail-with-body\n")
    path = f"{tmp_path}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}"
    for name in list(os.environ):
        if re.match("TOLLBOOK_|XDG_|.*_proxy$", name, re.I):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", path)
    monkeypatch.setenv("PYTHONPATH", str(Path(tollbook.__file__).parents[1]))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def url(home):
    """Of the README's gate, moved to a free port."""
    start = shell_examples(README)[0].replace("tollbook serve", "exec tollbook serve --listen 127.0.0.1:0")
    with subprocess.Popen(["bash", "-ec", start], stdout=subprocess.PIPE, text=True) as gate:
        try:
            yield next(line for line in gate.stdout if "listening on" in line).split()[-1]
        finally:
            gate.terminate()


def in_shell(url, *parts):
    """Runs them after the quick start. A command may exit with 1 only where its comment says so."""
    [_, quick_start] = shell_examples(README)
    script = "\n".join([quick_start, *parts]).replace("http://127.0.0.1:7411", url)
    script = re.sub(r" +(?=# (deny|escalate|exits with 1))", " || [ $? = 1 ] ", script)
    at_url = f'tollbook() {{ TOLLBOOK_URL={url} command tollbook "$@"; }}\n'
    printed = run("bash", "-xeuo", "pipefail", "-c", at_url + script)
    verdicts = re.findall(rf'(?:^|"verdict":"){VERDICT}(?:  |")', printed, re.M)
    assert verdicts == re.findall(rf"(?:# |, then ){VERDICT}\b", script)
    return printed


@each_page(lambda page: shell_examples(page) and page.stem not in NOT_RUN)
def test_shell_examples_run_and_give_the_verdicts_in_their_comments(page, url):
    [as_a_person] = [block for block in blocks(README, "sh") if "TOLLBOOK_DIR" in block]
    examples = [] if page == README else shell_examples(page)
    in_shell(url, *(f"(\n{'' if each.startswith('# As the agent') else as_a_person}{each})" for each in examples))


@each_page(lambda page: blocks(page, "python"))
def test_python_examples_run_and_print_what_their_comments_say(page, url, home):
    program = "\n".join(blocks(page, "python"))
    (home / "example.py").write_text(program)
    python = "python3 -m pytest -qs -p tollbook.testing" if "def test_" in program else "python3"
    printed = in_shell(url, "cp gate/policy.yaml .", "echo ===", f"TOLLBOOK_URL={url} {python} example.py")
    claimed = re.findall(r"print\(.*  # (.*)", program)
    assert printed.partition("===\n")[2].splitlines()[: len(claimed)] == claimed != []


@each_page(lambda page: blocks(page, "yaml"))
def test_yaml_examples_load(page, home, monkeypatch):
    run("tollbook", "init", "--dir", "gate")
    monkeypatch.chdir("gate")
    Path("lib.rego").write_text("package lib\n")
    # A block that begins with a file's name is there for the others to refer to.
    for block in blocks(page, "yaml") + blocks(page, "rego"):
        if named := re.match(r"# (packs/\S+|\S+\.rego)\n", block):
            Path(named[1]).parent.mkdir(exist_ok=True)
            Path(named[1]).write_text(block)
    for block in blocks(page, "yaml"):
        Path("example.yaml").write_text(block)
        if re.search(SETTINGS, block, re.M):
            serve_with(block, monkeypatch)
        elif re.search("^scenarios:", block, re.M):
            run("tollbook", "policy", "test", "policy.yaml", "--tests", "example.yaml")
        elif block.startswith("# packs/"):
            assert f"name: ./{block.split()[1]}" in page.read_text(), "no policy on the page loads it"
        else:
            run("tollbook", "policy", "check", "example.yaml")


def serve_with(settings, monkeypatch):
    """Starts the gate in this folder, with every secret at hand, and every other service on a port that refuses."""
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        nowhere = f"127.0.0.1:{refusing.getsockname()[1]}"
        monkeypatch.setenv("HTTPS_PROXY", f"http://{nowhere}")
        for name in re.findall(r"{ env: (\w+) }", settings):
            monkeypatch.setenv(name, f"http://{nowhere}")
        for name in re.findall(r"{ file: (\S+) }", settings):
            Path(name).write_text(Path("admin.token").read_text())
        Path("tollbook.yaml").write_text(re.sub(r"\w+\.example\.com(:\d+)?", nowhere, settings))
        tollbook.local(dir=".").close()


@functools.cache
def usage(*command):
    """Its subcommands, and its flags."""
    text = run(binary(), *command, "--help")
    listed = re.search(r"^Commands:\n(.*?)\n\n", text, re.M | re.S)
    subcommands = set(re.findall(r"^  (\S+)", listed[1], re.M)) - {"help"} if listed else set()
    flags = re.findall(r"^ +(?:(-\w), )?(--[\w-]+)|\[alias: (--[\w-]+)", text, re.M)
    return subcommands, {flag for forms in flags for flag in forms}


def commands(*command):
    yield command
    for name in usage(*command)[0]:
        yield from commands(*command, name)


@each_page()
def test_every_command_and_flag_exists(page):
    fenced = "".join(code for *_, code in FENCE.findall(page.read_text())).replace("\\\n", " ")
    shown = re.findall(r"`tollbook ([^`]+)`", prose(page)) + re.findall(INVOCATION, fenced, re.M)
    for line in shown:
        # What is quoted, or follows `--`, a pipe or a comment, is not the program's.
        words = re.split(r" (?:--|[|>#&]+) ", re.sub(r"'.*?'|\".*?\"|[][()]", "", line))[0].split()
        command = ()
        while words and words[0].isalpha() and words[0].islower() and usage(*command)[0]:
            assert words[0] in usage(*command)[0], line
            command += (words.pop(0),)
        assert {word.partition("=")[0] for word in words if re.match("--?[a-z]", word)} <= usage(*command)[1], line


@each_page(lambda page: "| Flag |" in prose(page))
def test_every_flag_in_a_table_exists(page):
    tables = "".join(re.findall(r"\| Flag \|.*\n(?:\|.*\n)+", prose(page)))
    known = {flag for command in commands() for flag in usage(*command)[1]}
    assert set() < set(re.findall(r"`(--[\w-]+)", tables)) <= known


def test_the_page_on_the_command_line_names_every_command():
    named = set(re.findall(r"[\w-]+", " ".join(re.findall("`(.*?)`", prose(ROOT / "docs/cli.md")))))
    assert usage()[0] <= named


@each_page()
def test_every_relative_link_and_anchor_resolves(page):
    for link in re.findall(r"\]\((?!\w+:)([^)]+)\)", re.sub("`[^`]*`", "code", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall("^#+ (.*)", prose(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], link
