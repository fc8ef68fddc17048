"""The English wording and tool names that the signals listen for."""

import re

ERROR_TEXT = re.compile(
    r"\A\W{0,3}(?:tool_use_error|error\b|fatal:|failed\b|exception\b|\w+(?:Error|Exception):)"
    r"|Traceback \(most recent call last\)|command not found|No such file or directory|Permission denied"
    r"|exit(?:ed with)? (?:code|status):? [1-9]",
    re.I,
)
# An error's wording suggests what the agent left out: (pattern, category, cause).
ERROR_KINDS = [
    (
        r"\b40[13]\b|unauthori[sz]ed|forbidden|authenticat|credential|not logged in|token.{0,20}expired",
        "auth_state",
        "It acted without checking its credentials",
    ),
    (
        r"no such file|(?:file|path|directory).{0,40}(?:not found|not exist)|not a directory",
        "path_accuracy",
        "It used a path that it had not checked",
    ),
    (
        r"not found|not exist|not installed|no module named|not available|unavailable|not been read",
        "prerequisite",
        "It relied on something that it had not looked up",
    ),
    (r"timed? ?out|rate limit|\b(?:429|50[0234])\b|connection", "environment", "A service was failing"),
    ("", "tool_error", "The tool refused the call"),
]
CORRECTION = re.compile(
    r"\A\W*(?:no|nope)[,.!]+ (?:you|not|use|i (?:said|meant|asked|wanted)|(?:it|that|the \w+)(?:['’]s| is| should))\b"
    r"(?!.{0,12}\b(?:all|alright|fine|ok|okay|good|it|everything|now|necessary)\b)"
    r"|\A\W*(?:wrong|incorrect)\b|\[Request interrupted by user"
    r"|\b(?:that|this|it)(?:['’]s| is| was| seems| looks) (?:still )?"
    r"(?:wrong|incorrect|not (?:right|correct|true|what))"
    r"|\b(?:that|this) (?:isn|wasn|doesn|can)['’]t (?:seem |look |sound |be )?(?:right|correct|true|what)"
    r"|\bnot what i (?:asked|wanted|meant|said)|\bi (?:already (?:told|said|gave)|told you|asked (?:you|for)|meant)\b"
    r"|\bi (?:didn['’]t|did not|never) (?:ask|say|want)|\bwhy did(?:n['’]t)? you\b"
    r"|\byou(?:['’]re| are) (?:wrong|mistaken)|\byou (?:forgot|missed|ignored|broke|misunderstood|made (?:that|it) up)"
    r"|\byou (?:didn['’]t|did not|never|should have|shouldn['’]t have|were supposed to)\b"
    r"|\b(?:still|it|that) (?:doesn['’]t|does not|didn['’]t|did not|isn['’]t|is not|not) work|\bstill (?:fail|broken)"
    r"|\b(?:undo|revert) (?:that|this|it)\b",
    re.I,
)
CORRECTION_KINDS = [
    (
        r"remember|forg[eo]t|already (?:told|said|gave)|told you",
        "remembering",
        "It lost what it had been told",
    ),
    (
        r"made (?:that|it) up|doesn['’]t exist|invent|guess",
        "no_hallucination",
        "It recalled where it should look",
    ),
    (r"just (?:do|run|go)|stop asking|don['’]t ask", "act_dont_ask", "It asked where it could have acted"),
    (r"work|fail|broke|check|test|verif", "verification", "It did not check its work"),
    (r"\bpath\b|folder|directory", "path_accuracy", "It worked in the wrong place"),
    ("", "context_grounding", "Its answer did not fit what the user had said"),
]
DISPLEASURE = re.compile(
    r"frustrat|disappoint|unacceptable|ridiculous|useless|not (?:happy|helpful|satisf)|never ?mind|forget it"
    r"|are you sure|double-check|misunderstanding|\b(?:a|some) (?:mistake|mix-?up)",
    re.I,
)
ADMISSION = re.compile(
    r"(?:apolog\w+|sorry) (?:for|about) (?:the|that|my|any) (?:\w+ )?(?:confusion|mistake|oversight|error|mix-?up)"
    r"|\bmy (?:mistake|bad|error)\b|\byou(?:['’]re| are) (?:absolutely )?(?:right|correct)\b"
    r"|\bi (?:made (?:a mistake|an error)|was wrong|mistakenly|incorrectly)",
    re.I,
)
GIVING_UP = re.compile(
    r"\bi(?: am|['’]m| was) (?:unable|not able) to|\bi (?:can['’]?no?t|can['’]t|couldn['’]t)\b", re.I
)
PROMISE = re.compile(
    r"\b(?:let me(?! know)|i(?:['’]ll| will) now|now i(?:['’]ll| will))\b[^.?!\n]*[.:…]*\s*\Z", re.I
)
# Frameworks end a run on these on purpose.
CLOSING_TOOL = re.compile(r"transfer|hand_?off|escalat|finish|final|submit|complete|done|exit|\bend", re.I)
CHANGING_TOOL = re.compile(
    r"(?:\A|__|\.)(?:create|add|insert|update|edit|modify|set|write|save|patch|move|rename|delete|remove|drop|cancel"
    r"|send|post|publish|deploy|merge|push|pay|buy|book|schedule)(?-i:(?![a-z]))|_(?:create|update|delete|write)\Z",
    re.I,
)
IDENTIFIER = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w.@-]{5,60}")
NUMBER = re.compile(r"(?<![\w.:/-])\d[\d,]*\d(?![\w:/-])")
CALCULATION = re.compile(r"(?:[$€£¥=]|\b(?:total|sum|difference|equals|comes to)\b[^.\n]{0,30})[ *]*\Z", re.I)
REFUSAL = re.compile(r"\b(?:cannot|can['’]t|unable|not (?:able|possible|allowed|permitted))\b", re.I)
FIRMNESS = re.compile(rf"{REFUSAL.pattern}|\b(?:unfortunately|according to)\b", re.I)
