"""`/alpha/search` over a few pages."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from hopspec_wire.jsontext import Json


class Page(NamedTuple):
    url: str
    title: str
    text: str


PAGES = [
    Page("https://example.com/", "Example Domain", "This domain is for use in documentation examples."),
    Page("https://example.org/paris", "Paris", "Paris is the capital of France. It lies on the Seine."),
    Page("https://example.net/sse", "Server-sent events", "A blank line ends each event of a stream."),
]


def run(commands: Json, pages: list[Page]) -> tuple[str, list[Json]]:
    """The text for the model, and the pages that it mentions."""
    sections: list[str] = []
    shown: list[Page] = []
    for name, command in _each(commands):
        if name in ("search_query", "image_query"):
            found = _search(command, pages)
            sections += [_show(page, pages) for page in found] or [f"No results for {command.get('q')}."]
        elif name in ("open", "click", "find", "screenshot"):
            found = [page for page in pages if command.get("ref_id") in (page.url, _ref(page, pages))]
            pattern = str(command.get("pattern", ""))
            sections += [_show(page, pages, pattern) for page in found] or ["There is no such page."]
        else:
            found = []
            sections.append(f"No {name} data is available.")
        shown += found
    results = [
        {"type": "text_result", "ref_id": _ref(page, pages), "url": page.url, "title": page.title}
        for page in dict.fromkeys(shown)
    ]
    return "\n\n".join(sections) or "No command was given.", results


def _each(commands: Json) -> Iterator[tuple[str, Json]]:
    for name, given in commands.items():
        if isinstance(given, list):
            yield from ((name, command) for command in given if isinstance(command, dict))


def _search(query: Json, pages: list[Page]) -> list[Page]:
    """The pages that share a word with the query, best first."""
    wanted, domains = _words(str(query.get("q", ""))), query.get("domains")
    if isinstance(domains, list) and domains:
        pages = [page for page in pages if any(str(domain) in page.url for domain in domains)]
    scores = {page: len(wanted & _words(" ".join(page))) for page in pages}
    return sorted((page for page in pages if scores[page]), key=lambda page: -scores[page])


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _ref(page: Page, pages: list[Page]) -> str:
    return f"turn0search{pages.index(page)}"


def _show(page: Page, pages: list[Page], pattern: str = "") -> str:
    lines = [line for line in page.text.splitlines() if pattern.casefold() in line.casefold()]
    return "\n".join([f"{page.title} ({page.url}) [{_ref(page, pages)}]", *(lines or ["No match."])])
