"""Teaches lit's expression parser the features that rlit measures, such as `gpu-mem>=8GiB`."""

from __future__ import annotations

import re
from typing import Any, Iterator

import lit.BooleanExpression

from rlit_bridge import running

# A {{regex}} is matched too, only so that it is left alone.
MEASURED = re.compile(
    r"\{\{.+?\}\}|(?<![-+=.\w}])("
    r"(?:gpu-mem|gpu-count|warp-size|host-mem|cpu-count)\s*[<>]=?\s*[\w.]+"
    r"(?:\s+(?i:[kmgt]i?b?|b)\b)?"
    r"|no-device|gpu-exclusive)(?![-+=.\w{])"
)


class Measured(str):
    """A token whose value comes from rlit."""

    __slots__ = ()


def install() -> None:
    """A measured feature stays one token under its own name. So a format that treats the names
    that it does not know as undecided, as in a build-only stage, does that for these too."""
    parser = lit.BooleanExpression.BooleanExpression
    lits_tokenize, lits_parse_match = parser.tokenize, parser.parseMATCH

    def tokenize(text: str) -> Iterator[object]:
        test = running.current
        tokens: dict[object, Measured] = {}

        def stand_in(found: re.Match[str]) -> str:
            if not test or found[1] is None or found[1] in test.test.config.available_features:
                return found[0]
            name = f"rlit-measured-{len(tokens)}"
            tokens[name] = Measured(found[1])
            return name

        if test:
            test.evaluated.add(text)
        return (tokens.get(token, token) for token in lits_tokenize(MEASURED.sub(stand_in, text)))

    def parse_match(self: Any) -> None:
        token = self.token
        lits_parse_match(self)
        if isinstance(token, Measured) and running.current:
            answer = running.current.ask("feature", token)
            if "Err" in answer:
                raise ValueError(answer["Err"])
            self.value = answer["Ok"]

    parser.tokenize, parser.parseMATCH = staticmethod(tokenize), parse_match
