import re
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = runpy.run_path(str(ROOT / "man" / "generate.py"))["pages"]()


def test_the_committed_pages_are_those_of_the_present_help():
    committed = [*(ROOT / "man").glob("*.1"), ROOT / "docs" / "reference.md"]
    texts = {path: path.read_text(encoding="utf-8") for path in committed}
    stale = sorted(p.name for p in texts.keys() | PAGES.keys() if texts.get(p) != PAGES.get(p))
    assert not stale, "run `python man/generate.py`"


@pytest.mark.skipif(not shutil.which("groff"), reason="groff is not installed")
@pytest.mark.parametrize("command", ["check", "constrain"])
def test_a_typeset_page_has_the_options_and_examples_of_the_help(fairpost, command):
    source = PAGES[ROOT / "man" / f"fairpost-{command}.1"]
    groff = ["groff", "-man", "-Tutf8", "-ww", "-P-cbou", "-rLL=200n"]
    page = subprocess.run(groff, input=source, capture_output=True, encoding="utf-8", check=True)
    shown = fairpost(command, "--help").stdout
    wanted = re.findall(r"^  (--[a-z-]+|fairpost .*)", shown, re.MULTILINE)
    assert len(wanted) > 10
    assert [text for text in wanted if text not in page.stdout] == []
    assert page.stderr == ""
