"""Read a reply on its way to the caller. Whatever cannot be read goes on all the same."""

from dataclasses import dataclass, field

from strop.llm import Completion, Dialect, Json, piece_in

MISSHAPEN = (LookupError, TypeError, AttributeError, ValueError)
"""What reading JSON of an unexpected shape raises."""


@dataclass
class Reading:
    dialect: Dialect
    streamed: bool
    answer: Completion = field(default_factory=Completion)
    broken: bool = False
    """Whether the server reported an error in it, or it had a shape that strop does not know."""

    @property
    def understood(self) -> bool:
        return not self.broken and bool(self.answer.finish or self.answer.transcript)

    def add(self, part: bytes) -> list[tuple[bytes, Json | None]]:
        """Each line of the part, with the piece that it holds."""
        lines = part.splitlines(keepends=True) if self.streamed else [part]
        return [(line, self._read(line)) for line in lines]

    def _read(self, line: bytes) -> Json | None:
        piece = piece_in(line) if b"{" in line else None
        if piece is None:
            self.answer.ended |= line.startswith(b"data:") and line[5:].strip() == b"[DONE]"
            return None
        try:
            self.dialect.read(piece, self.answer)
            self.broken |= bool(piece.get("error")) or piece.get("type") == "error"
        except MISSHAPEN:
            self.broken = True
        self.answer.ended |= not self.streamed
        return piece
