"""Which of an agent's changes to files did not last. Only the counts leave this module."""

import re
from collections import defaultdict

from ruhroh_assets.analysis.findings.traces import Move
from ruhroh_assets.core.contract import Json
from ruhroh_assets.technical.usage_shapes import first_at

_PATH = ("file_path", "filePath", "path")
_OLD = ("old_string", "oldString", "old_str")
_NEW = ("new_string", "newString", "new_str")
_WRITERS = ("write", "write_file", "create_file")
_SHELL = ("keystrokes", "command", "cmd")
# A relative path may name another file after a `cd`, and `>>` adds to a file.
_TO_FILE = r"""> ?["']?(/(?!dev/)[\w./-]{1,300})["']?"""
_HERE = r"""<<-? ?["']?\w{1,80}["']?"""
_HEREDOC = re.compile(rf"\bcat (?:{_TO_FILE} ?{_HERE}|{_HERE} ?{_TO_FILE})(?=\s)")

_Edit = tuple[str, str] | None  # old and new text; None for a whole file


class Changes:
    """One run's. A change lasts until its file is written anew, or the edit is reversed."""

    def __init__(self) -> None:
        self._standing: dict[str, dict[_Edit, Move]] = defaultdict(dict)

    def add(self, move: Move, tool: str, arguments: Json) -> None:
        path, old, new = (first_at(arguments, names) for names in (_PATH, _OLD, _NEW))
        command = first_at(arguments, _SHELL)
        if not isinstance(path, str):
            for either in _HEREDOC.findall(command if isinstance(command, str) else ""):
                self._write(move, "".join(either))
        elif command == "create" or tool.lower() in _WRITERS:
            self._write(move, path)
        elif command == "undo_edit" and self._standing[path]:
            _undo(self._standing[path].popitem()[1])
        elif isinstance(old, str) and isinstance(new, str) and old != new:
            move.changes = (move.changes or 0) + 1
            if reversed_ := self._standing[path].pop((new, old), None):
                _undo(reversed_)
            else:
                self._standing[path][old, new] = move

    def _write(self, move: Move, path: str) -> None:
        move.changes = (move.changes or 0) + 1
        for earlier in self._standing[path].values():
            _undo(earlier)
        self._standing[path] = {None: move}


def _undo(move: Move) -> None:
    move.undone = (move.undone or 0) + 1
