"""Every example in the README and the docs runs, and every link leads somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.M | re.S)


def run(command, folder, sample):
    (folder / "sample_data").symlink_to(sample)
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    ran = subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout[-1500:] + ran.stderr[-1500:]
    return ran.stdout


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh")], ids=lambda page: page.name)
def test_shell_examples(page, tmp_path, sample):
    printed = run(["bash", "-euc", "".join(blocks(page, "sh"))], tmp_path, sample)
    if page.name == "README.md":
        assert blocks(page, "text")[-1] in printed
    for job in blocks(page, "yaml"):
        assert re.search("run: (fairpost .*)", job)[1] in "".join(blocks(page, "sh"))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "python")], ids=lambda page: page.name
)
def test_python_examples(page, tmp_path, sample):
    run([sys.executable, "-c", "".join(blocks(page, "python"))], tmp_path, sample)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([\w./-]+)#?([\w-]*)\)", page.read_text()):
        assert (page.parent / target).exists()
        if anchor:
            headings = re.findall("^#+ (.*)", (page.parent / target).read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert anchor in slugs


@pytest.mark.parametrize("package", ["metrics", "methods/constrain/solver"])
def test_the_map_of_a_large_package_names_each_module_once(package):
    folder = ROOT / "fairpost" / package
    sections = re.findall(r"^[A-Z].*\n((?: .*\n)+)", (folder / "__init__.py").read_text(), re.M)
    lines = re.findall(r"^ +(.*?)  ", "".join(sections), re.M)
    modules = [*folder.glob("[!_]*.py"), *(path.parent for path in folder.glob("*/__init__.py"))]
    assert sorted(", ".join(lines).split(", ")) == sorted(path.stem for path in modules)


def test_shell_completion(tmp_path, sample):
    ask = "_FAIRPOST_COMPLETE=bash_complete COMP_WORDS='fairpost check --req' COMP_CWORD=2 fairpost"
    assert "--require" in run(["bash", "-c", ask], tmp_path, sample)
