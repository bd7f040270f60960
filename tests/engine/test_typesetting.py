"""Formulas in caption markup: their delimiters, their limits, and old lessons."""

import pytest

from hnet_viewer.engine.teaching.markup import escape_markup, list_formulas, strip_markup
from hnet_viewer.engine.teaching.questions import Answer, Question, format_feedback
from hnet_viewer.engine.typesetting import request_inline
from hnet_viewer.storage.migrations import _escape_dollar_signs


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        (r"If $a*b*c$ and $\gamma_{1} < 1$.", ["a*b*c", r"\gamma_{1} < 1"]),
        ("It costs $5 or $10, or $5-$10.", []),
        (r"\$x\$ and $ y $", []),
        ("$a\nb$", []),
        (r"$\$5$", [r"\$5"]),
    ],
)
def test_dollar_signs_delimit_formulas_but_not_prices(markup, expected):
    assert list_formulas(markup) == expected


@pytest.mark.parametrize(
    "latex",
    [
        r"\hat S_p^l = \sum_{q=1}^{P_{l-1}} C_q^{l-1} \otimes F_p^{lq}",
        r"a < b \le \frac{\text{true positives}}{\sqrt{n}} > 50%",
        r"\phi = \arg\max_p \tanh\left(\lambda \langle \vec g, \vec r \rangle\right) \ldots",
        r"\begin{cases} 0 & x < \theta \\ 1 & \text{else} \end{cases}",
    ],
)
def test_common_latex_is_typeset_as_outlines(latex):
    formula = request_inline(latex).result()
    assert formula.width > 3 and formula.ascent > 0.6 and formula.descent > 0.1
    assert "<path" in formula.svg and "href" not in formula.svg


@pytest.mark.parametrize(
    "latex",
    [
        r"\frac{a",
        "x^",
        r"\unknown x",
        "x" * 301,
        "{" * 30 + "x" + "}" * 30,
        r"\def\a{\a\a}\a",
        r"\href{notes.txt}{x}",
        r"\hspace{99999em}x",
        r"\text{<mspace height='99999em'/>}",
        r"\left(a\\[99999em]b\right)",
        r"\left(\frac{a}{" * 9 + "x" + r"}\right)" * 9,
    ],
)
def test_invalid_or_oversized_latex_is_rejected(latex):
    assert request_inline(latex).result() is None


def test_typed_answer_is_plain_text():
    text = r"$x^{2}$ *or* \$"
    feedback = format_feedback(Question("prediction", "?", ("$y$",)), Answer(text))
    assert list_formulas(feedback) == ["y"] and text in strip_markup(feedback)
    assert strip_markup(escape_markup(text)) == text


@pytest.mark.parametrize(("kind", "expected_answer"), [("prediction", r"\$a\$"), ("open", "$a$")])
def test_migration_escapes_a_chosen_answer_but_not_a_typed_one(kind, expected_answer):
    question = {"kind": kind, "text": "$b$", "choices": ["$a$"]}
    step = {"question": question, "answer": {"text": "$a$"}}
    _escape_dollar_signs(step)
    assert (question["text"], question["choices"]) == (r"\$b\$", [r"\$a\$"])
    assert step["answer"]["text"] == expected_answer
