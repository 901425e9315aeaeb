"""One version's schemas for one value, with the formulas that they stand for."""

from collections.abc import Iterable
from typing import Any

from skillc.schema.model import Keyword, Schema
from skillc.schema.sets import SchemaSet, conjuncts
from skillc.solver import terms as t
from skillc.solver.translate import Translator


class Side(SchemaSet):
    """Made from views, so its keywords are those that apply in one direction."""

    def __init__(
        self, translator: Translator, schemas: Iterable[Schema], otherwise: str = ""
    ) -> None:
        super().__init__(conjuncts(*schemas))
        self.translator = translator
        # A lone reference says less about where to look than its target.
        telling = (part.pointer for part in self if part.keywords.keys() != {"$ref"})
        self.pointer = next(telling, otherwise)
        """Where to report what has no keyword of its own."""

    def of(self, schemas: Iterable[Schema], otherwise: str = "") -> "Side":
        """Other schemas of the same version."""
        return Side(self.translator, schemas, otherwise)

    @property
    def term(self) -> t.Term:
        return t.all_of(map(self.translator.term, self))

    def stating(self, keyword: Keyword[Any]) -> list[Schema]:
        """The parts whose author wrote this keyword, unlike those where the view added it."""
        return [part for part in self.having(keyword) if keyword.name in written(part)]

    def demand(self, *keywords: Keyword[Any]) -> t.Term:
        return t.all_of(
            self.translator.keyword(part, keyword)
            for keyword in keywords
            for part in self.stating(keyword)
        )

    def at(self, *keywords: Keyword[Any]) -> str:
        found = (part.at(keyword) for keyword in keywords for part in self.stating(keyword))
        return next(found, self.pointer)


def written(schema: Schema) -> dict[str, Any]:
    return schema.source if isinstance(schema.source, dict) else {}
