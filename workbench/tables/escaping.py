"""Keeping users' text as text in each output language."""

import re
import unicodedata

import pandas as pd

# pdfLaTeX stops at these characters, which are common in the names of methods.
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
}
_SYMBOLS = {each: name.title() if each.isupper() else name.lower() for each, name in _GREEK.items()}
_SYMBOLS |= {"±": "pm", "↑": "uparrow", "↓": "downarrow", "†": "dagger", "‡": "ddagger"}
_SYMBOLS |= {"≤": "leq", "≥": "geq", "≈": "approx", "∞": "infty"}
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*`"}  # no options, stars or ligatures
    | {sign: rf"\ensuremath{{\{name}}}" for sign, name in _SYMBOLS.items()}
    | {
        "\N{MINUS SIGN}": r"\ensuremath{-}",
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
# An underscore inside a word is plain text already; `@` before a word cites in Quarto.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$^{}]|(?<![^\W_])[_@]|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_FORMULA = r"'*[=+\-@\t\r]"


def one_line(text: str) -> str:
    """Replace line breaks and control characters, which could also steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", text)


def latex_text(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", one_line(text).translate(_LATEX))


def markdown_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text)).translate(_ENTITIES)


def markdown_paragraph(text: str) -> str:
    """At its start, `#`, `-` or `1.` would open a heading or a list."""
    return re.sub(r"^(\d*)([#+\-.)])", r"\1\\\2", markdown_text(text).lstrip())


def spreadsheet_text(cells: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = {
        cell: f"'{cell}"
        for cell in cells.unique()
        if isinstance(cell, str) and re.match(_FORMULA, cell)
    }
    return cells.replace(risky) if risky else cells
