"""Which of the agents' folders are the project's: clones, worktrees and renamed copies of it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ruhroh_assets.analysis.production.history import History
from ruhroh_assets.technical.sessions import AgentLogs, Edit, Fingerprint, Folder

_TELLING_FILES = 3  # any project may have a README.md and a src/main.rs
_TELLING_LINES = 3


@dataclass(frozen=True)
class Project:
    """The folders and files of a study's repositories."""

    folders: Collection[Fingerprint] | None  # None if there is no clone to tell them by
    paths: Collection[Fingerprint]

    def has_folder(self, folder: Fingerprint | None) -> bool:
        """Return whether a folder is the project's. One that the log doesn't state may be."""
        return folder is None or self.folders is None or folder in self.folders

    def has_file(self, edit: Edit) -> bool:
        """Return whether an edit is of the project, and not of a plan or a scratch file."""
        if edit.folder is None or (edit.depth and self.has_folder(edit.folder)):
            return True
        is_outside = not edit.depth and self.has_folder(edit.folder)
        return is_outside and any(suffix in self.paths for suffix in edit.path[1:])


def _roots(logs: AgentLogs, depths: Mapping[int, int]) -> dict[Fingerprint, Fingerprint]:
    """Return the top folder of each copy in which committed lines were written, with its name."""
    folders, roots = {folder.id: folder for folder in logs.folders}, {}
    for place, depth in depths.items():
        edit = logs.edits[place]
        if edit.depth and edit.folder in folders:
            folder, up = folders[edit.folder], depth - edit.depth
            above = (*folder.parents, folder.id)
            if 0 <= up < min(len(above), len(folder.names)):
                roots[above[-1 - up]] = folder.names[-1 - up]
    return roots


def _has_our_files(
    edits: Sequence[Edit], paths: Collection[Fingerprint], lines: Collection[Fingerprint]
) -> bool | None:
    """Return whether a folder's edits changed the repository's files, or None if they don't say."""
    existing = [edit for edit in edits if edit.depth and edit.removed]
    created = {edit.path for edit in edits if not edit.removed}
    files = {edit.path[(edit.depth or 1) - 1 :] for edit in existing if edit.path not in created}
    known = {file for file in files if any(suffix in paths for suffix in file)}
    ours = [edit for edit in existing if any(suffix in paths for suffix in edit.path)]
    replaced = {line for edit in ours for line in edit.removed}
    if len(known) < len(files) / 2:
        return False
    if sum(line in lines for line in replaced) >= max(_TELLING_LINES, len(replaced) / 2):
        return True
    nested = {edit.path for edit in ours if any(suffix in paths for suffix in edit.path[1:])}
    return True if len(nested) >= _TELLING_FILES else None


def project_of(
    logs: AgentLogs,
    histories: Sequence[History],
    repositories: Collection[Fingerprint],
    paths: Collection[Fingerprint],
    depths: Mapping[int, int],
) -> Project:
    """Return the project, given its files' paths and `Linked.depths`."""
    if not histories:
        return Project(None, paths)
    roots = _roots(logs, depths)
    tops = {*roots, *(history.folder for history in histories)}
    names = set(roots.values()).union(*(history.names for history in histories))
    remotes = {folder.repository for folder in logs.folders if folder.id in roots}
    remotes = {*remotes, *repositories} - {None}
    edits = defaultdict(list)
    for edit in logs.edits:
        edits[edit.folder].append(edit)
    unsure = (edit for folder in edits.keys() - tops for edit in edits[folder])
    wanted = {line for edit in unsure for line in edit.removed}
    diffs = (diff for history in histories for diff in history.diffs.values() if wanted)
    lines = {
        line
        for diff in diffs
        for file in diff
        for line in wanted.intersection(file.added + file.removed)
    }

    def is_copy(folder: Folder) -> bool:
        if folder.id in tops or folder.repository in remotes:
            return True
        by_files = _has_our_files(edits[folder.id], paths, lines)
        if by_files is not None:
            return by_files
        return not (folder.repository and remotes) and not names.isdisjoint(folder.names[-1:])

    tops |= {folder.id for folder in logs.folders if is_copy(folder)}
    within = {item.id for item in logs.folders if not tops.isdisjoint((item.id, *item.parents))}
    return Project(within | {top for top in tops if top}, paths)


def _repositories(histories: Sequence[History]) -> list[list[History]]:
    """Return the clones of each repository, and the repositories, with the newest first."""
    groups: list[list[History]] = []
    for clone in sorted(histories, key=lambda history: -history.latest):
        for group in groups:
            shares = not clone.landing_of.keys().isdisjoint(group[0].landing_of)
            if shares or clone.repositories & group[0].repositories:
                group.append(clone)
                break
        else:
            groups.append([clone])
    return groups


def _fit(edit: Edit, folder: Folder | None, clone: History) -> tuple[bool, int]:
    """Return whether an edit was made in a copy of a clone, and how much of its path that has."""
    is_copy = folder is not None and (
        clone.folder in (folder.id, *folder.parents)
        or folder.repository in clone.repositories
        or not clone.names.isdisjoint(folder.names)
    )
    return is_copy, max((n for n, end in enumerate(edit.path, 1) if end in clone.paths), default=0)


def clones_of(
    logs: AgentLogs, histories: Sequence[History], sessions: Collection[str]
) -> Iterator[tuple[list[History], list[str]]]:
    """Yield each repository's clones, newest first, with the sessions that mostly edited it.

    Where nothing tells, that is the repository with the newest commit.
    """
    groups, folders = _repositories(histories), {folder.id: folder for folder in logs.folders}
    votes = {session: Counter({0: 0}) for session in sessions}
    for edit in (edit for edit in logs.edits if edit.session in votes):
        folder = folders.get(edit.folder or 0)
        fits = [max(_fit(edit, folder, clone) for clone in group) for group in groups]
        if any(best := max(fits)):
            votes[edit.session][fits.index(best)] += 1
    for place, group in enumerate(groups):
        yield group, [name for name, ours in votes.items() if ours.most_common(1)[0][0] == place]
