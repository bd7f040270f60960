"""The glossary of resources/glossary.toml, and the search for its terms in a text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from hnet_viewer.engine.teaching.markup import escape_markup
from hnet_viewer.engine.teaching.toml_files import read_toml
from hnet_viewer.storage import RESOURCE_DIRECTORY


@dataclass(frozen=True)
class GlossaryEntry:
    """The definition of a term, and its synonyms and irregular inflections."""

    definition: str
    forms: tuple[str, ...] = ()


@cache
def load_glossary() -> dict[str, GlossaryEntry]:
    """Return the entries by term, in alphabetical order."""
    entries = read_toml(RESOURCE_DIRECTORY / "glossary.toml", dict[str, GlossaryEntry])
    return {term: entries[term] for term in sorted(entries, key=str.casefold)}


def find_terms(text: str) -> dict[str, tuple[int, int]]:
    """Return the (start, end) of the first occurrence of each term in the plain `text`."""
    pattern, terms = _compile_pattern()
    spans: dict[str, tuple[int, int]] = {}
    for match in pattern.finditer(text):
        form = match[1].replace("-", " ")
        if term := terms.get(form) or terms.get(form.lower()):
            spans.setdefault(term, match.span())
    return spans


def search_glossary(query: str) -> list[str]:
    """Return the terms that `query` names, then those whose forms or definition contain it."""
    text, entries = query.strip().casefold(), load_glossary()
    exact = [term for term in entries if term.casefold() == text]
    by_form = [
        term for term in entries if text in " ".join((term, *entries[term].forms)).casefold()
    ]
    by_definition = [term for term in entries if text in entries[term].definition.casefold()]
    return list(dict.fromkeys((*exact, *find_terms(query), *by_form, *by_definition)))


def format_entries(terms: Iterable[str]) -> list[str]:
    """Return the caption markup of each of `terms` with its definition."""
    entries = load_glossary()
    return [f"**{term}:** {escape_markup(entries[term].definition)}" for term in terms]


@cache
def _compile_pattern() -> tuple[re.Pattern[str], dict[str, str]]:
    """Return a pattern whose group matches any form, longest first, and each form's term.

    The forms have spaces for hyphens. One group per form would make matching much slower.
    """
    terms = {
        form.replace("-", " "): term
        for term, entry in load_glossary().items()
        for form in (term, *entry.forms)
    }
    alternatives = []
    for form in sorted(terms, key=len, reverse=True):
        words = "[ -]".join(map(re.escape, form.split(" ")))
        alternatives.append(f"(?i:{words})" if form.islower() else words)
    return re.compile(rf"\b({'|'.join(alternatives)})s?\b"), terms
