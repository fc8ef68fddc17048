"""An agent's guidance, which `strop improve` patches: a text file, a string constant in Python, or no file."""

import ast
import io
import json
import tokenize

from strop.errors import InputError
from strop.evolve.targets.python import node_span
from strop.evolve.targets.target import WHOLE, Parts, Span, Target


class GuidanceFile(Target):
    """All of the file, exactly as it is written. It may be empty."""

    kind = "guidance"
    max_bytes = 1_000_000

    def locate(self) -> dict[str, Span]:
        if self.path.suffix.lower() == ".py" and not self.section:
            raise InputError(f"{self.path} is a Python file. Name the string to patch with --constant.")
        return {WHOLE: (int(self.source.startswith("\ufeff")), len(self.source))}

    def decoded(self, written: str) -> str:
        return written

    def encoded(self, part: str) -> str:
        return part

    def text(self, parts: Parts) -> str:
        return parts[WHOLE]


class StoredGuidance(GuidanceFile):
    """Kept only in strop. Its path is its name."""

    def edit(self, parts: Parts) -> None:
        return None


class PythonConstant(GuidanceFile):
    """`section` names the constant."""

    def locate(self) -> dict[str, Span]:
        mark, _ = super().locate()[WHOLE]
        return {WHOLE: node_span(self.source[mark:], self._literal(self.source[mark:]), mark)}

    def decoded(self, written: str) -> str:
        return ast.literal_eval(f"({written})")

    def encoded(self, part: str) -> str:
        """Keep the literal's pieces that the new text still begins with, and write the rest a line a piece."""
        start, end = self.spans[WHOLE]
        written, kept = self.source[start:end], 0
        for token in tokenize.generate_tokens(io.StringIO(f"({written})").readline):
            if token.type == tokenize.STRING:
                if not part.startswith(piece := ast.literal_eval(token.string)):
                    break
                part, kept = part.removeprefix(piece), written.index(token.string, kept) + len(token.string)
        pieces = [written[:kept], *(json.dumps(line, ensure_ascii=False) for line in part.splitlines(True))]
        joined = ("\r\n    " if "\r\n" in self.source else "\n    ").join(filter(None, pieces))
        return joined if self.source[:start].rstrip().endswith("(") else f"({joined})"

    def _literal(self, source: str) -> ast.Constant:
        path, name = self.path, self.section
        try:
            module = ast.parse(source)
        except SyntaxError as error:
            raise InputError(f"{path}, line {error.lineno}, is not valid Python: {error.msg}.") from error
        values = [
            node.value
            for node in module.body
            if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign)
            for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
            if isinstance(target, ast.Name) and target.id == name and node.value
        ]
        match values:
            case [ast.Constant(value=str()) as literal]:
                return literal
            case []:
                raise InputError(f"{path} does not assign {name} at its top level.")
        raise InputError(
            f"{path}, line {values[-1].lineno}: {name} must be assigned once, to a plain string."
        )
