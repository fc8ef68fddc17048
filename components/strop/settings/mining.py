from pathlib import Path

from pydantic import Field

from strop.settings.section import Section


class MiningSettings(Section):
    paths: tuple[Path, ...] = ()
    """Files and folders of transcripts, for the daily flow and for `strop mine` without arguments."""
    folder: Path | None = None
    """Where reports and drafted cases go, such as an Obsidian vault. Without it, `reports` in the home."""
    threshold: float = Field(0.5, gt=0, le=1)
    """The score from which a transcript is reported as a failure."""
    searches: tuple[str, ...] = ()
    """Phrases to look for, by their words and by their meaning."""
    similarity: float = Field(0.5, gt=0, le=1)
    """The cosine from which a message means the same as a phrase."""
    judge: bool | None = None
    """Whether an LLM reads the transcripts too. Without it, one does once you have chosen an LLM."""
    judge_limit: int = Field(50, ge=1)
    """The most transcripts judged in one run, most suspect first. The next run goes on from there."""
    cases: int = Field(40, ge=0, le=1000)
    """The most failures that become cases in one run. As many conversations that went well join them."""
    check: bool | None = None
    """Whether each case is run, to keep a failure only if it happens again. Without it, `judge` decides."""
    graded: int = Field(2000, ge=0)
    """How many of the latest logged answers your scorer grades, in the search for complaints."""
    precision: float = Field(0.75, gt=0, lt=1)
    """The share of real failures that a learned ranker's threshold aims for."""
