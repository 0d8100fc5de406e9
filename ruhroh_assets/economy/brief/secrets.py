"""Finds credentials in text: by a vendor's shape, by their name, or because they look random."""

import math
import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from ruhroh_assets.economy.brief.files import is_source

_HINT = re.compile(r"pass|pwd?|secret|token|key|cred|auth|pin|contrase|salt|pepper", re.I)
_SECRET_NAME = re.compile(
    r"""pass_?(?:word|wd|wort|phrase|code)|contrase[nñ]a
    | (?:^|_)(?:pwd|pw|secret|pin|credentials?|creds
        |(?:db|pg|user|admin|root|require|ssh|store|key|e?mail|smtp|ftp|sql|ldap)?pass)\d*(?:_|$)
    | (?:secret|token)$
    | (?:api|app|access|auth|private|secret|signing|encryption|master|license|account)_?key
    | (?:^|_)(?:master)?auth$""",
    re.X,
)
# `VAULTPASS` has no break to split it at.
_RUN_TOGETHER = re.compile(r"(?!\w*(?:BY|COM|SUR|ASK|GET|LOW|HIGH|BAND|OLD)P)[A-Z\d_]+P(?:ASS|WD)")
_KEY_VARIABLE = re.compile(r"[A-Z\d_]+_(?:KEY|SALT|PEPPER)")
# These have other meanings in code, so a plain word that is given to one is no credential.
_LOOSE_NAME = re.compile(r"(?:^|_)(?:token|auth|pin|credentials?|creds)$|^pass$|(?:^|_)pass_")
_SURE_TOKEN = re.compile(r"(?:api|auth|access|bearer|bot|refresh|admin)_token$|^[A-Z_]+_TOKEN$")
_ABOUT_A_SECRET = re.compile(
    r"_(?:names?|ids?|files?|paths?|dir|url|uri|arn|ref|env|var|fields?|label|prompt|hint|types?"
    r"|header|param|prefix|suffix|len|length|policy|regex|pattern|error|message|msg|text|title"
    r"|placeholder|required|enabled|manager|provider|version|tag|mode|method|format|count|stdin"
    r"|input|reset|helper|source|scope|description|help|command|cmd|through|authentication)$"
    r"|^(?:is|has|use|show|forgot|require|no|min|max|id)_"
)
_QUOTED = (
    r"""[bruf@]?(?P<quote>\\?["']|`|"{3}|'{3})"""
    r"""(?P<quoted>(?!["'`])(?:\\.|[^\\\n]){1,2000}?)(?P=quote)"""
)
_VALUE = rf"""(?:{_QUOTED}|(?P<bare>[^\s"'`=>][^\s"'`]{{0,500}}))"""
_NAME = r"(?<![\w.-])(?P<name>[\w.-]{2,80}+)"
# A call that only changes the type of a literal.
_WRAPPER = (
    r"(?:new[ ])?(?:(?:Secret\w*|(?:\w+::)?[Ss]tring|Zeroizing)(?:::\w+|\.from|\.valueOf)?"
    r"|Field|Some|Optional\.of|Buffer\.from|\[\]byte|aws\.String|str|c)?"
)
_ASSIGNED = re.compile(
    rf"""(?={_NAME}(?:\\?["']|\[\d*)?\]?
    (?:[ ]\{{[ ]get;[ \w;]*\}}|[ ]*:[ ]*[\w&\[\]| ]{{1,30}}?(?==[ ])|[ ]string(?=[ ]=))?
    [ \t]*(?P<sign>=>|<<?-|[:?]=|[=!]==?|=|:(?![:/]))(?:\*\*(?=[ ]))?
    (?:\s*(?:{_WRAPPER}\(\s*(?:default=)?){{0,3}}(?=b?["'])|[ \t]*){_VALUE})""",
    re.X,
)
_NAMED = [
    re.compile(pattern, re.M | re.I)
    for pattern in (
        rf"(?<![\w-])--?(?P<name>[a-z][\w-]+) +(?!-){_VALUE}",  # a flag
        rf"^[ \t]*(?:ENV|ARG|setx?|setenv|\#define) +(?P<name>\w+) +{_VALUE}",
        r"<(?P<name>[\w:.-]+)(?: [^<>\n]*)?>\s*(?:<!\[CDATA\[)?"
        r"(?P<quoted>[^<>\n]+?)(?:\]\]>)?\s*</",
        rf"""\b(?:name|key)["']?[=:] *["']?{_NAME}["']?,?\s+["']?value["']?[=:] *{_VALUE}""",
        r"""\b(?:name|key)=["'](?P<name>[\w.-]+)["']>(?:\s*<value>)?(?P<quoted>[^<>\n]+)</""",
        rf"""["']-*{_NAME}["'](?:,| \{{)[^(){{}}]{{0,200}}?\bdefault *= *{_QUOTED}""",
        r"\| *(?P<name>pass\w+) *\| *`?(?P<quoted>[^\s|`]*\d[^\s|`]*)`? *\|",
        rf"""(?:get|env|set|put|define|add|fetch|default|property|fill|type)\w{{0,20}} ?\("""
        rf"""\s*["']\#?{_NAME}["']\s*,\s*{_QUOTED}""",
        r"<key>(?P<name>[\w .-]+)</key>\s*<(?:string|data)>\s*(?P<quoted>[^<\n]+)",  # a plist
        rf"""["']--(?P<name>[\w-]+)["'], *(?!["']-){_QUOTED}""",
        rf"""\b{_NAME}["']?[\])]? *(?:\|\||\?\?|\bor\b) *{_QUOTED}""",  # a default
        r"\$\{(?P<name>\w+):[-=]?(?P<quoted>[^\s}?]+)\}",
        rf"\b(?P<name>(?:set|with)_?pass\w+)\({_QUOTED}",
        rf"\b(?P<name>password|passphrase) (?:is |was )?(?=['\"]\S+['\"]|[^\s\d]+\d){_VALUE}",
    )
]
_ON_THE_NEXT_LINE = re.compile(
    r"^[ \t]*(?P<name>[\w-]+): *(?:[|>]-?)?\n[ \t]+(?P<quoted>[^\s:#(\[{-][^\s:(]*)$", re.M
)
_DIRECTIVE = re.compile(rf"(?:^[ \t]*|\blogin \S+ )(?P<name>[\w.-]+)[ \t]+{_VALUE};?$", re.M)
# Where the position alone says that it is a password.
_PLACED = [
    re.compile(pattern)
    for pattern in (
        r"://[^\s:/@\"']*:([^\s/\"']+)@[\w\[${]",
        r"://[\w.-]*:(?!\d+/)([^\s@\"']{1,100})@[\w.-]+[:/]",
        r"jdbc:oracle:\w+:\w+/([^\s@]+)@",
        r"\w:([^\s\"':]+)[\"']? *\| *(?:sudo )?chpasswd",
        r"\b\w+:([^\s:@\"']+)@(?:tcp|unix)\(",
        r"\b(?:Bearer|Basic) +(?=[\w.~+/-]*[\d=]|[a-z]+[A-Z])([\w.~+/=-]{6,})",
        r"(?i:authorization)[\"']?[:=] *[\"']?(?:Bearer|Basic|[Tt]oken) +([\w.~+/=-]{6,})",
        r"\bcurl\b.{0,300} (?:-u *|--user[ =])[\"']?[^\s:]*:([^\s\"']+)",
        r"\b(?:mysql\w*|mariadb)\b.{0,300}? -p[\"']?([^\s\"']+)",
        r"\b(?:sshpass|docker login|mongo\w*)\b.{0,300}? -p +[\"']?([^\s\"']+)",
        r"\b(?:sqlcmd|bcp|osql|isql)\b.{0,300}? -P *[\"']?([^\s\"']+)",
        r"\b(?:ldap[a-z]+\b.{0,300}? -w|(?:az|podman|registry) login\b.{0,300}? -p)"
        r" +[\"']?([^\s\"']+)",
        r"\b(?:echo|printf)(?: -n| [\"']?%s[\\n\"']*)? +[\"']?([^\s\"']+)[\"']?\s*\|[^|\n]{0,200}"
        r"(?:\blogin\b|--password-stdin|\bsudo -S|\bpasswd\b|\bkinit\b)",
        r"--password-stdin\b.{0,200}<<< *[\"']?([^\s\"']+)",
        r"(?i:ConvertTo-SecureString(?: +-\w+)*) +[\"']([^\"'\n]+)",
        r"[\"']([^\s\"']+)[\"'] *\| *(?i:ConvertTo-SecureString)",
        r" -(?:pass(?:in|out|word)?) +[\"']?pass:([^\s\"']+)",
        r";(?i:pwd|password)=(\{[^\s\"']*\}(?=[;\"'])|[^\s;\"']+)",
        r"""(?:[cC]onnect|getConnection|\bPDO|\bmysqli)"""
        r"""\((?:\s*["'][^"'\n]+["'],){2}\s*["']([^"'\n]+)""",
        r"\bredis-cli\b.{0,300} -a +[\"']?([^\s\"']+)",
        r"(?i:identified (?:with \w+ )?by) +[\"']([^\"'\n]+)",
        r"""(?:auth=|BasicAuth|\.login)\(\s*["'][^"'\n]+["'], *["']([^"'\n]+)""",
    )
]
_NO_VALUE = re.compile(
    r"""\$\{.*|\$\(.*|\$[A-Z_]+\d?|\$[a-z_]+|\$\d|\{\{.*|%\(?\w*\)?[sv%]|[\W_]*
    | \{[\w\ .,:!'"()\[\]-]*\}|<[\w\ .,:'/|-]*>|\[[\w\ .,'"*-]*\]
    | (?i:none|null|nil|true|false|undefined|yes|no|x+|str|string|bool|boolean|int|optional
      |required|bytes|any)""",
    re.X,
)

# Formats with no calls or attributes, where a bracket or a dot is part of the value.
_LITERAL = re.compile(
    r"\.(?:env|ini|cfg|cnf|conf|properties|ya?ml|sh|bash|zsh|txt)$|(?:^|/)\.?env\b|Dockerfile"
)
_EXPRESSION = re.compile(r"[\w.:]*(?:\(.*\)|\[.*\]|[(\[]$)|\{|(?:self|this|os|process|var|local)\.")
_COLLECTION = re.compile(r"""[\[{(](?:$|[\s"']|[\w-]+: )""")
_PLURAL = r"""(?i:pass(?:word|phrase)s|api_?keys)["']?"""
_BRACKETED = re.compile(
    rf"{_PLURAL}(?:: [\w\[\], ]+)? *(?::?=|:|=>|<-) *(?:c|vec!|\[\]string|List\.of|array)?"
    r"""([\[({])((?:"[^"\n]*"|'[^'\n]*'|[^"'\[\](){}]){1,2000}+)[\])}]"""
)
_HEADING_ROWS = 6  # a title may stand above the headings
_ITEM = re.compile(r"""(["'])(.*?)\1(\s*(?::|=>))?""")
_INDENTED = re.compile(rf"^( *)[\w-]*{_PLURAL}: *\n((?:\1(?: +|- ).*\n?)+)", re.M)
_ENTRY = re.compile(r"^ *(?:- +(?![\w-]+:\s)|[\w.@-]+: +)(\S.*?)(?: +#.*)?$", re.M)

_MIN_LENGTH = 12

_RANDOM, _PASSWORD = "random-looking value", "password"

# The shapes that detect-secrets lacks.
_VENDORS = {
    "Anthropic key": r"sk-ant-[\w-]{20}",
    "OpenRouter key": r"sk-or-[\w-]{20}",
    "OpenAI key": r"sk-(?<!\wsk-)(?:(?:proj|svcacct|admin)-[\w-]{20}|[A-Za-z0-9]{32})",
    "Google key": r"AIza[\w-]{35}",
    "GitHub token": r"github_pat_\w{22}",
    "Hugging Face token": r"hf_[A-Za-z0-9]{30}",
}
# An address is no credential. The rules of the others end before the value does.
_NOT_USED = {"IPPublicDetector", "PrivateKeyDetector", "BasicAuthDetector"}
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----((?:(?!-----).){40,8000}?)-----END", re.S
)
_REST = re.compile(r"[\w+/.-]*[\w+/-]=*|", re.A)
_TOKEN = re.compile(rf"[\w+/-]{{{_MIN_LENGTH},}}(?:==?(?![\w\"'=]\w))?", re.A)
_RUN = re.compile(rf"[A-Za-z0-9]{{{_MIN_LENGTH},}}")
_WITH_SYMBOLS = [
    re.compile(r"""(?<=["'])[^\s"'\\]{12,200}(?=["'])"""),
    re.compile(r"""(?<==)[^\s"'\\]{12,200}(?=\s|\Z)|(?<=: )[^\s"'\\]{12,200}$""", re.M),
    re.compile(r"[\w!@#$%^&*+~-]{12,}", re.A),
]
_STRING = re.compile(r"""(["'`])((?:\\.|(?!\1)[^\\\n])*+)\1""")
_WORD = re.compile(r"""[^\s"']{16,}""")
_SETTING = re.compile(r"^[ \t]*[\w.-]+(?: ?= ?|: )(.{16,200})$", re.M)
_PUNCTUATION = re.compile(r"[^\w\s./,:\\'\"-]")
_EQUAL_GROUPS = re.compile(
    r"\b[^\W_]{4}(?:[ -][^\W_]{4}\b){3,}|\b[^\W_]{5}(?:[ -][^\W_]{5}\b){3,}"
    r"|\b[^\W_]{6}(?:[ -][^\W_]{6}\b){2,}",
    re.A,
)
_HEX_BYTES = re.compile(
    r"(?:\\x[0-9a-fA-F]{2}){16,}|0x[0-9a-fA-F]{2}(?:,\s*0x[0-9a-fA-F]{2}\b){15,}"
)
_BYTE = re.compile(r"\\x..|\\.|.")
_URL_ENCODED = re.compile(r"(?<![\w%])[A-Za-z0-9]*+(?:%(?:2[BF]|3D)[A-Za-z0-9]*+)+")
_HEX_GROUPS = re.compile(r"(?<![0-9a-f])(?:[0-9a-f]{4,8}-){3,}[0-9a-f]{4,12}", re.I)
_IN_GROUPS = re.compile(
    r"(?<![\w.:])(?:(?:[0-9a-fA-F]{2}:){11,}\w+|(?:[A-Za-z0-9]{2,11}\.){2,}[A-Za-z0-9]{2,11}\b)"
)
_NUMBER = re.compile(r"[\d_]+(?:[eEdD][-+]?\d{0,3})?[a-zA-Z]?|0[xX][0-9a-fA-F_]{1,16}[uUlLn]*")
# Where the syntax around a value, not a name that someone chose, says that it is public.
_PUBLIC = re.compile(
    r"""(?<![\w-])(?:sha(?:1|256|384|512)[:-]|h1:)
      (?:[0-9a-f]{27,}|[\w+/]{27}=|[\w+/]{43}|[\w+/]{64}|[\w+/]{86})=*(?![\w+/])
    | (?:github\.com|githubusercontent\.com|gitlab\.com)/[\w./-]{0,200}?/[0-9a-f]{7,40}\b
      (?:\#diff-[0-9a-f]+)?
    | (?m:^index\ [0-9a-f]{7,40}\.\.[0-9a-f]{7,40}\b)
    | \sd=["'][Mm][-\d.,\sMLHVCSQTAZmlhvcsqtaz]+["']
    | data:(?:image|font)/(?:png|gif|jpeg|webp|woff2?);base64,[\w+/]+=*
    | uses:\ [\w./-]+@[0-9a-f]{40}\b
    | \bv\d+\.\d+\.\d+-[\w.]*\d{14}-[0-9a-f]{12}\b
    """,
    re.X,
)

# The bits that it takes to name the next letter of a word, as a hex digit. Rows are the letter
# before, and both axes follow _LETTERS. Counted over the words of Python's standard library.
_LETTERS = " abcdefghijklmnopqrstuvwxyz"
_ROWS = (
    "c45444455487545548434565788",
    "5954597595a6343b5a34366776a",
    "43656378845937746a446499958",
    "43a5838945c4478289563589b6c",
    "14775278939958748a65758997c",
    "2584365697b955386733486757a",
    "34976438a2bc48737a455499a6c",
    "1597828644cc57558c456589c98",
    "3388728993c867738c5746aab79",
    "65645555c9b845246a543a5c7c6",
    "33c5727c75c678836c7582c8c7c",
    "2576727673a9585669636685c7b",
    "3387527993b938737c855589c4b",
    "4258628a93b875743c9575abc7c",
    "3484446384a678657a843669b8b",
    "5764486696a644254c354455799",
    "3397737964c838834a354598b5c",
    "27867988889c7878856481879cc",
    "3375527693c765647c544678b6c",
    "2595838854b7678558843498a6b",
    "2486727a43c967847b445587959",
    "6545646695c934364c3339aa9ca",
    "4277918793ca87857b778978a99",
    "3377637a43a968448a4479977ba",
    "2564635a63c966863b763778568",
    "1766757895ca65564b644876998",
    "3386717983cc7784cc7778c8c77",
)
_BITS = {
    (before, letter): int(bits, 16)
    for before, row in zip(_LETTERS, _ROWS, strict=True)
    for letter, bits in zip(_LETTERS, row, strict=True)
}
_PIECES = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_ALPHABETS = (("[a-z]", 26), ("[A-Z]", 26), ("[0-9]", 10))
_HEX = re.compile(r"[0-9a-f]+|[0-9A-F]+")
_BITS_TO_JOIN = 3  # for a word or a number that follows another with nothing between
_BITS_TO_PART = 6
_MARGIN_BITS = 13
# The bits that a symbol takes in code, the first time that a value has it.
_SYMBOL_BITS = dict.fromkeys(" _-./:,=(\\'\"", 4) | dict.fromkeys("[{<>*+%$|", 6)
_RARE_SYMBOL_BITS = 8
_REPEAT_BITS = 3
_UNPAIRED_BITS = 5
_VARIETY_BITS = 4  # for each symbol past the third: code seldom has many kinds in one word
_SYMBOLS_MARGIN_BITS = 8
_GROUPS_MARGIN_BITS = 16


class Secret(NamedTuple):
    start: int
    end: int
    kind: str


def secrets_in(text: str, path: str = "") -> list[Secret]:
    """Return the secrets in order, none overlapping. Text without a `path` is taken for prose."""
    found = [
        *vendor_keys(text),
        *(Secret(*key.span(1), "private key") for key in _PRIVATE_KEY.finditer(text)),
        *(Secret(*span, _PASSWORD) for span in _passwords(text, path)),
        *(Secret(*span, _RANDOM) for span in _random_values(text, is_source(path))),
    ]
    return merged(found)


def merged(found: list[Secret]) -> list[Secret]:
    """Return the secrets in order, with those that overlap joined."""
    joined: list[Secret] = []
    for secret in sorted(found, key=lambda secret: secret.start):
        if joined and secret.start < joined[-1].end:
            joined[-1] = joined[-1]._replace(end=max(secret.end, joined[-1].end))
        else:
            joined.append(secret)
    return joined


def vendor_keys(text: str) -> Iterator[Secret]:
    """Yield what has the shape of a known vendor's key."""
    # Few lines have a long word with a digit, or in capitals, so this saves most of the time.
    for line in re.finditer(r"^(?=.*\d).*[\w-]{16}.*|^.*(?:sk-|AIza|hf_|[A-Z]{20}).*", text, re.M):
        for kind, pattern in _shapes():
            for key in pattern.finditer(text, *line.span()):
                start = key.end() - len(key[0].lstrip(" \t=:,(\"'"))
                end = key.start() + len(key[0].rstrip(" \t)\"'"))
                rest = _REST.match(text, end)
                word = text[start:end].isalpha() and not _looks_random(text[start:end])
                if not word and not text[start - 1 : start].isalnum():
                    yield Secret(start, rest.end() if rest else end, kind)


@cache
def _shapes() -> list[tuple[str, re.Pattern[str]]]:
    """Return each vendor's name and the pattern of its keys."""
    # Only the scanner's patterns are taken, so it asks no vendor and obeys no comment.
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    plugins: dict[str, Any] = get_mapping_from_secret_type_to_class()
    return [(kind, re.compile(pattern)) for kind, pattern in _VENDORS.items()] + [
        (kind, pattern)
        for kind, plugin in sorted(plugins.items())
        if plugin.__name__ not in _NOT_USED
        for pattern in getattr(plugin(), "denylist", ())
    ]


def _passwords(text: str, path: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each value that its name or its place shows to be a password."""
    source = is_source(path)
    settings = bool(path) and not source and PurePosixPath(path).suffix not in (".md", ".rst")
    joined = text.replace("\\\n", "  ")  # a command that goes on, with every offset kept
    for pattern in _PLACED:
        yield from (m.span(1) for m in pattern.finditer(joined) if not _NO_VALUE.fullmatch(m[1]))
    if not _HINT.search(text):
        return
    for start, end in (*_listed(text, settings), *_in_columns(text, path)):
        if not _NO_VALUE.fullmatch(text[start:end]):
            yield start, end
    for pattern in (_ASSIGNED, *_NAMED, *[_DIRECTIVE, _ON_THE_NEXT_LINE] * settings):
        for match in pattern.finditer(joined if pattern in _NAMED else text):
            if not _HINT.search(name := match["name"]) or not _names_a_secret(name):
                continue
            span: tuple[int, int] | None = match.span("quoted")
            if not match["quoted"]:
                assigned = pattern is _ASSIGNED
                span = _bare(text, match, path, settings) if assigned else match.span("bare")
                if not (assigned or settings or re.search(r"\d|^--?pass", match[0])):
                    continue  # prose about a flag
            if span and _is_value(text[slice(*span)], name, source):
                yield span


def _listed(text: str, settings: bool) -> Iterator[tuple[int, int]]:
    """Yield the values of a list or a map that has a name such as `passwords`."""
    for found in _BRACKETED.finditer(text):
        items = list(_ITEM.finditer(text, *found.span(2)))
        for item in items:
            sentence = found[1] == "{" and item[2].count(" ") > 1  # a translation
            if not item[3] and not sentence:
                yield item.span(2)
        if settings and not items and found[1] == "[":
            yield from (m.span() for m in re.compile(r"[^\s,]+").finditer(text, *found.span(2)))
    for found in _INDENTED.finditer(text) if settings else ():
        for entry in _ENTRY.finditer(text, *found.span(2)):
            quoted = _ITEM.fullmatch(text, *entry.span(1))
            yield quoted.span(2) if quoted else entry.span(1)


def _in_columns(text: str, path: str) -> Iterator[tuple[int, int]]:
    """Yield the cells under a heading such as `password`. The csv module gives no offsets."""
    if not path.lower().endswith((".csv", ".tsv")):
        return
    start = len(text) - len(re.sub(r"\A(?:#.*\n|\s)+", "", text))  # after any comments
    delimiter = max(",;\t|", key="".join(text[start:].split("\n", 20)[:20]).count)
    cells = re.compile(rf'(?: *"((?:[^"]|"")*+)"|([^{delimiter}\n]*))([{delimiter}\n]?)')
    secret_columns: set[int] = set()
    row = column = 0
    for cell in cells.finditer(text, start):
        group = 2 if cell[1] is None else 1
        if column in secret_columns:
            yield cell.span(group)
        elif row < _HEADING_ROWS and _names_a_secret(cell[group]):
            secret_columns.add(column)
        row, column = (row + 1, 0) if cell[3] == "\n" else (row, column + 1)
        if row >= _HEADING_ROWS and not secret_columns:
            return


def _snake(name: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name))).lower()


def _names_a_secret(name: str) -> bool:
    snake = _snake(name)
    about = _ABOUT_A_SECRET.search(snake) or _ABOUT_A_SECRET.search(name)
    variable = _RUN_TOGETHER.fullmatch(name) or _KEY_VARIABLE.fullmatch(name)
    return bool(_SECRET_NAME.search(snake) or variable) and not about


def _is_value(value: str, name: str, source: bool) -> bool:
    snake = _snake(name)
    if _NO_VALUE.fullmatch(value):
        return False
    if name == "PWD" and re.match(r"[/~.$]|[A-Z]:\\", value):
        return False  # the working directory
    if _KEY_VARIABLE.fullmatch(name) and not _SECRET_NAME.search(snake):
        return bool(re.fullmatch(r"(?=.*\d)(?=.*[a-z])(?![a-z\d]+[_:./-][a-z]).{8,}", value))
    if "token" in snake and re.fullmatch(r"(?i:[a-z_-]*token[a-z_-]*)", value):
        return False  # a vendor issues a token, so this one is a stand-in
    loose = _LOOSE_NAME.search(snake) and not re.search("pass(?:word|wd)|secret", snake)
    variable = name.isupper() and (not source or "PASS" in name) and "_PIN" not in name
    if loose and not (variable or _SURE_TOKEN.search(snake) or _SURE_TOKEN.search(name)):
        return bool(re.fullmatch(r"(?=.*\d)[\w!@#$%^&*:+/=-]{4,}", value))
    # `API_KEY = "OPENAI_API_KEY"` names a variable.
    return not (source and re.fullmatch(r"[A-Z]+(?:_[A-Z]+)+", value) and _HINT.search(value))


def _bare(text: str, match: re.Match[str], path: str, settings: bool) -> tuple[int, int] | None:
    """Return the extent of an unquoted value, unless it is an expression or the start of prose."""
    start, end = match.span("bare")
    before = text[text.rfind("\n", 0, match.start()) + 1 : match.start()]
    rest = text[start : start + 500].partition("\n")[0]
    source, literal = is_source(path), settings and _LITERAL.search(path)
    if (_COLLECTION if literal else _EXPRESSION).match(rest):
        return None
    command = re.search(r"\s(?:\w+=|--?\w)|\\$", rest)
    if settings and re.fullmatch(r"[\s-]*(?:export +)?", before) and not command:
        return start, start + len(re.split(r"\s+#", rest)[0].rstrip())
    value = re.split(r"[;&](?=[\w ]+=|$)|[,)}]+$|\\n", text[start:end])[0]
    if source and not re.fullmatch(r"\d{4,}", value) and not _in_text(text, match.start(), before):
        return None
    tight = match["sign"] == "=" and text[start - 1] == "=" and not re.match(r"\S*[,)]( |$)", rest)
    alone = not source or re.search("#|//", before)  # a docstring gives a type there
    if settings or tight or re.search(r"\d", value) or (alone and value == rest.rstrip()):
        return start, start + len(value)
    return None


def _in_text(text: str, at: int, before: str) -> bool:
    """Return whether that place of a source file is in a string or a comment."""
    in_line = re.search(r"#|//|/\*|^\s*\*", before) or any(before.count(q) % 2 for q in "\"'")
    return bool(in_line) or any(text.count(quote, 0, at) % 2 for quote in ('"""', "'''", "`"))


def _random_values(text: str, source: bool) -> Iterator[tuple[int, int]]:
    text = _PUBLIC.sub(lambda public: " " * len(public[0]), text)
    for token in _TOKEN.finditer(text):
        before = text[token.start() - 1 : token.start()]
        numeral = before not in ("'", '"') if source else before == "."
        if _random_token(token[0], numeral):
            yield token.span()
    for groups in _IN_GROUPS.finditer(text):
        mixed = len(re.findall(r"[A-Za-z]\d+[A-Za-z]", groups[0])) > 1 or ":" in groups[0]
        if mixed and _looks_random(groups[0].replace(":", "")):
            yield groups.span()
    for pattern in _WITH_SYMBOLS:
        yield from (m.span() for m in pattern.finditer(text) if _generated_password(m[0]))
    yield from _in_pieces(text, source)


def _in_pieces(text: str, source: bool) -> Iterator[tuple[int, int]]:
    """Yield the random values that punctuation, spaces or escapes cut into short pieces."""
    for string in _STRING.finditer(text):
        escaped = string[2].count("\\x") >= 5 and _random_bytes(_BYTE.findall(string[2]))
        if escaped or _punctuated(string[2]):
            yield string.span(2)
    for line in re.finditer(r"(?:#|//) .*" if source else r".+", text):
        for word in _WORD.finditer(text, *line.span()):
            name = re.match(r"[\w-]+=|", word[0])
            if _punctuated(word[0]) or (name and name[0] and _punctuated(word[0][name.end() :])):
                yield word.span()
    for setting in () if source else _SETTING.finditer(text):
        if " " in setting[1] and _punctuated(setting[1]):
            yield setting.span(1)
    for found in _EQUAL_GROUPS.finditer(text):
        if _random_groups(re.split("[ -]", found[0])):
            yield found.span()
    for found in _HEX_BYTES.finditer(text):
        if _random_bytes(re.findall("x(..)", found[0])):
            yield found.span()
    for found in _URL_ENCODED.finditer(text) if re.search("%2[BF]|%3D", text) else ():
        if _looks_random(re.sub("%..", "", found[0])):
            yield found.span()


def _punctuated(value: str) -> bool:
    if not 16 <= len(value) <= 200 or value.count(" ") > len(value) / 8:
        return False
    return bool(_PUNCTUATION.search(value)) and not value.isupper() and _looks_generated(value)


def _random_token(token: str, numeral: bool) -> bool:
    """Return whether the token looks random. With `numeral`, digits alone are only a number."""
    padded, token = token.endswith("=") and len(token) % 4 == 0, token.rstrip("=")
    if _NUMBER.fullmatch(token.strip("+-/")):
        return token.isdigit() and not numeral and _looks_random(token)
    runs = [run.removeprefix("0x") for run in _RUN.findall(token) if not _NUMBER.fullmatch(run)]
    groups = [group.replace("-", "") + "a" for group in _HEX_GROUPS.findall(token.lower())]
    if any(map(_looks_random, runs + [group for group in groups if not group[:-1].isdigit()])):
        return True
    if token.isalnum() or ("/" in token and token.isupper()):
        return False
    return _looks_random(re.sub("[+/]", "", token) if padded else token)


def _generated_password(value: str) -> bool:
    """Return whether it is random among symbols, which cut it into runs too short to judge."""
    mixed = all(re.search(kind, value) for kind in ("[!@#$%^&*?~]", "[a-z]", "[0-9A-Z]"))
    written = re.search(r"://|[a-z]-[a-z]\]|0-9|A-Z|\*\*\d|%[YmdHMS].?%[YmdHMS]", value)
    return mixed and not written and _looks_random(re.sub(r"[!@#$%^&?~]|(?<=\w)\*", "", value))


def _looks_random(value: str) -> bool:
    """Return whether chance explains its letters and digits far better than words do."""
    runs = re.findall("[A-Za-z0-9]+", value)
    joined = "".join(runs)
    if len(joined) < _MIN_LENGTH or _patterned(joined):
        return False
    if len(runs) == 1 and _HEX.fullmatch(value):
        return len(value) >= (24 if value.isdigit() else 16)
    # A short name or one of many parts is often made of abbreviations, which look random too.
    margin = _MARGIN_BITS + _BITS_TO_PART * (len(runs) - 1) + 3 * max(0, 16 - len(joined))
    if len(joined) >= 16 and any(len(re.findall("[0-9]+[A-Za-z]", run)) > 1 for run in runs):
        margin -= _BITS_TO_PART  # few names have two numbers inside one word
    if len(runs) == 1 and len(joined) < 16 and len(_PIECES.findall(joined)) >= 5:
        margin = _MARGIN_BITS - 3  # nor does a short one change its case so often
    return sum(map(_bits_as_words, runs)) - len(joined) * math.log2(_alphabet(joined)) > margin


def _looks_generated(value: str) -> bool:
    """Return whether chance explains it, punctuation and all, far better than code does."""
    letters = re.sub("[^A-Za-z0-9]", "", value)
    if len(letters) < len(value) * 0.4 or not value.isascii() or _patterned(letters):
        return False
    bits, seen = 0.0, set()
    for part in re.findall(r"[A-Za-z0-9]+|\\.|%[A-Za-z](?![A-Za-z0-9])|.", value):
        if part in seen or part in ")]}":
            bits += _REPEAT_BITS
        elif part.isalnum():
            bits += _bits_as_words(part)
        else:
            bits += _SYMBOL_BITS.get(part[0], _RARE_SYMBOL_BITS)
        seen.add(part)
    bits += _VARIETY_BITS * max(0, len(set(re.findall(r"[^\w\s\\'\"]", value))) - 3)
    unpaired = sum(value.count(left) != value.count(right) for left, right in ("()", "[]", "{}"))
    symbols = 14 if re.fullmatch(r"[\w!@#$%^&*()=+-]+", value) else 30
    chance = len(value) * math.log2(_alphabet(letters) + symbols)
    return bits + _UNPAIRED_BITS * unpaired - chance > _SYMBOLS_MARGIN_BITS


def _random_groups(groups: list[str]) -> bool:
    """Return whether groups of one length, as in an app password, are random and not words."""
    joined = "".join(groups)
    if _HEX.fullmatch(joined) or _patterned(joined):
        return False
    chance = len(joined) * math.log2(_alphabet(joined))
    return sum(map(_bits_as_words, set(groups))) - chance > _GROUPS_MARGIN_BITS


def _random_bytes(values: list[str]) -> bool:
    """Return whether there are 16 or more, which seldom repeat and don't count up."""
    sample = values[:64]
    ordered = sum(a <= b for a, b in pairwise(sample)) > 0.85 * len(sample)
    return len(sample) >= 16 and len(set(sample)) >= 0.75 * len(sample) and not ordered


def _patterned(value: str) -> bool:
    """Return whether it mostly counts or repeats, as `abcdef012345` and `xyxyxyxy` do."""
    counting = sum(0 <= ord(b) - ord(a) <= 1 for a, b in pairwise(value.lower()))
    triples = {value[at : at + 3] for at in range(min(len(value) - 2, 100))}
    return counting > 0.55 * len(value) or len(triples) < 0.6 * min(len(value) - 2, 100)


def _alphabet(text: str) -> int:
    """Return how many letters and digits there are of the kinds that the text has."""
    return sum(size for kind, size in _ALPHABETS if re.search(kind, text))


def _bits_as_words(run: str) -> float:
    pieces = _PIECES.findall(run)
    return _BITS_TO_JOIN * (len(pieces) - 1) + sum(
        math.log2(10) * len(piece)
        if piece.isdigit()
        else sum(_BITS[pair] for pair in pairwise(f" {piece.lower()} "))
        for piece in pieces
    )
