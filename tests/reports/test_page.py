"""The HTML page: as a parser reads it, and as a real browser runs it."""

import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from hopspec.reports import write
from tests.reports.samples import hostile, mixed

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
OFFLINE = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --allow-file-access-from-files"
)
# The page's policy forbids added scripts, so it is driven from a frame around it.
DRIVER = """<pre id="seen"></pre><iframe src="report.html"></iframe><script>
onload = () => {
  const page = frames[0].document, form = page.forms[0];
  const shown = () => [...page.querySelectorAll(".card")].filter((card) => card.checkVisibility()).length;
  const after = (control, property, value) => {
    const before = control[property];
    control[property] = value;
    form.dispatchEvent(new Event("input"));
    const count = shown();
    control[property] = before;
    return count;
  };
  seen.textContent = [
    getComputedStyle(page.querySelector(".verdicts")).display,
    shown(),
    after(form.text, "value", "USAGE/CACHED"),
    after(form.client, "value", "Codex"),
    after(form.querySelector("[value=fail]"), "checked", false),
    after(form.text, "value", "no such thing"),
    page.getElementById("nothing").hidden,
  ].join(" ");
};
</script>"""


def page(tmp_path, report):
    write(report, html=tmp_path / "report.html")
    return (tmp_path / "report.html").read_text(encoding="utf-8")


def tags(html):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(html)
    return found


def test_others_text_adds_no_element_and_the_page_loads_nothing(tmp_path):
    html = page(tmp_path, hostile())
    assert [tag for tag, _ in tags(html) if tag in ("script", "img")] == ["script"]
    assert not any(attributes.keys() & {"src", "href"} for _, attributes in tags(html))
    assert "default-src &#39;none&#39;" in html and not re.search("[\x00\x07\x1b\u202e]", html)


def test_the_verdict_is_on_top_and_the_difference_marked(tmp_path):
    html = page(tmp_path, mixed())
    assert html.index("<strong>Not conformant") < html.index("<article")
    assert re.search(
        r'<td class="left">[^<]*<mark>[^<]*150</mark></td><td class="right">[^<]*<mark>[^<]*1\.5</mark>', html
    )


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_the_style_and_the_filters_work_in_a_browser(tmp_path):
    page(tmp_path, mixed())
    (tmp_path / "driver.html").write_text(DRIVER)
    command = [
        BROWSER,
        *OFFLINE.split(),
        *["--no-sandbox"] * (os.geteuid() == 0),
        f"--user-data-dir={tmp_path}/p",
    ]
    run = subprocess.run(
        [*command, "--dump-dom", tmp_path / "driver.html"], capture_output=True, text=True, timeout=90
    )
    assert '<pre id="seen">grid 3 1 2 2 0 false</pre>' in run.stdout, run.stderr
