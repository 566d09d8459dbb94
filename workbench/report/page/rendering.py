"""Filling the templates that the report, the board and the feedback share."""

import hashlib
import re
from base64 import b64encode
from dataclasses import replace
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from workbench.messages import count, some
from workbench.metrics.catalogue import find_metric, unit_of
from workbench.tables.table import Column, Row, Table

LONGEST_WORD = 14  # letters that a phone's first column holds
BETTER = {1: "higher is better", -1: "lower is better", 0: "neither direction is better"}
_NUMBER = r"(?<![^\W_])-?\d[\d.]{0,20}(?:e[-+]\d+)?"
_PIECE = re.compile(rf"(?:{_NUMBER}|[^\W_]{{1,{LONGEST_WORD}}}|.)[=_/.,)]?", re.DOTALL)


def render(template: str, **parts: Any) -> str:
    loader = PackageLoader(__package__)
    environment = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["breakable"] = breakable
    script = loader.get_source(environment, "page.js")[0]
    digest = b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals |= {"count": count, "some": some, "better": BETTER}
    return environment.get_template(template).render(script=script, script_digest=digest, **parts)


def breakable(text: str) -> Markup:
    """Let a long word break after its punctuation, and never inside a number or a date."""

    def whole(piece: str) -> Markup:
        unbroken = Markup('<span class="whole">{}</span>')
        return (
            unbroken.format(piece)
            if re.search(r"^[\d-]{10}\W?$|\de[-+]\d", piece)
            else escape(piece)
        )

    def word(letters: str) -> Markup:
        pieces = _PIECE.findall(letters) if len(letters) > LONGEST_WORD else [letters]
        return Markup("<wbr>").join(map(whole, pieces))

    return Markup(" ").join(map(word, text.split(" ")))


def with_one_name(table: Table, heading: str, pattern: str) -> Table:
    """Join the leading columns, as `{} in {}` joins two, since only the first stays in view."""
    joined = pattern.count("{}")

    def show(row: Row) -> str:
        return pattern.format(*(column.show(row) for column in table.columns[:joined]))

    name = Column("name", heading, show, text=True)
    return replace(table, columns=[name, *table.columns[joined:]])


def metric_meaning(name: str, direction: int, definition: str) -> str:
    """What a metric measures, in which unit, and which way is better."""
    way, unit = f"{BETTER[direction].capitalize()}.", unit_of(definition)
    if not (metric := find_metric(name)):
        return way
    if tolerance := dict(metric.arguments).get("tolerance"):
        stated = f"The tolerance{f', in {unit},' * bool(unit)} is {tolerance:g}."
        return f"{metric.formula.summary}, from 0 to 1. {stated} {way}"
    return metric.formula.summary + (f", in {unit}" if unit else "") + f". {way}"
