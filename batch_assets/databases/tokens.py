"""SQL as its tokens, grouped by parentheses, each with its place in the text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(eq=False)
class Node:
    """A token, or a group: then its text is "(" and it ends after its ")"."""

    text: str
    start: int
    end: int
    parent: "Node | None" = field(default=None, repr=False)
    items: list["Node"] = field(default_factory=list)

    @property
    def word(self) -> str:
        """Quotes stay, so no name or text passes for a keyword. Of ORDER BY and the like, the first word."""
        return (self.text.split()[0] if self.text[:1].isalpha() and "'" not in self.text else self.text).upper()

    @property
    def name(self) -> str:
        return self.text.strip('"`[]').casefold()

    @property
    def function(self) -> str:
        """Of a group: the word before it."""
        return self.parent.word_at(self.parent.items.index(self) - 1) if self.parent else ""

    def word_at(self, index: int) -> str:
        return self.items[index].word if 0 <= index < len(self.items) else ""

    def words(self) -> Iterator[str]:
        """All tokens as they are written, with the parentheses."""
        for item in self.items:
            yield from ["(", *item.words(), ")"] if item.text == "(" else [item.text]

    def leaves(self) -> Iterator["Node"]:
        for item in self.items:
            yield from item.leaves() if item.text == "(" else [item]


def tree(sql: str, dialect: str | None) -> Node:
    import sqlglot  # slow to import, and most processes never need it

    root = group = Node("(", 0, len(sql))
    for token in sqlglot.tokenize(sql, dialect=dialect):
        node = Node(sql[token.start : token.end + 1], token.start, token.end + 1, group)
        if node.text == ")" and group.parent:
            group.end, group = node.end, group.parent
        else:
            group.items.append(node)
            group = node if node.text == "(" else group
    return root


def normalized(sql: str, dialect: str | None) -> list[str]:
    """The tokens, with keywords and functions in lower case. In other names the case may count."""
    import sqlglot

    tokens = sqlglot.tokenize(sql, dialect=dialect)
    texts = [sql[token.start : token.end + 1] for token in tokens]
    return [
        " ".join(text.lower().split())
        if re.fullmatch(r"[\w\s]+", text) and (token.token_type is not sqlglot.TokenType.VAR or after == "(")
        else text
        for token, text, after in zip(tokens, texts, [*texts[1:], ""], strict=False)
    ]
