"""The glossary's entries, and the search for its terms."""

import pytest

from hnet_viewer.engine.teaching.glossary import find_terms, load_glossary, search_glossary


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Receptive fields, then a receptive field", {"receptive field": "Receptive fields"}),
        (
            "max pooling is unsupervised",
            {"max pooling": "max pooling", "unsupervised learning": "unsupervised"},
        ),
        ("It has it all, as its airplane", {}),
        (
            "IT and non maximum suppression",
            {"IT": "IT", "non-maximum suppression": "non maximum suppression"},
        ),
    ],
)
def test_first_longest_whole_word_is_found(text, expected):
    assert {term: text[slice(*span)] for term, span in find_terms(text).items()} == expected


def test_every_form_leads_to_its_own_term():
    for term, entry in load_glossary().items():
        for form in (term, *entry.forms):
            assert find_terms(form) == {term: (0, len(form))}


@pytest.mark.parametrize(
    ("query", "expected"), [("it", "IT"), ("kernels", "kernel"), ("Fukush", "Neocognitron")]
)
def test_search_lists_the_best_match_first(query, expected):
    assert search_glossary(query)[0] == expected
