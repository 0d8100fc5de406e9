"""The demo: a seeded, synthetic study of four agents that fix support tickets."""

from importlib import resources
from pathlib import Path

from ruhroh_assets.core.faults import Fault, InputError
from ruhroh_assets.demo.synthetic import source_files
from ruhroh_assets.study.disk import write_atomically
from ruhroh_assets.study.settings import STUDY_FILE

DEFAULT_FOLDER = "demo-study"
STORY = """\
The demo's data is synthetic, and its warnings are staged. As first written, it shows that:
  - the harness's estimates are too high, and the bill gives the cost that may be published;
  - June's decision to move from large to medium lacks only a signature, which `sign` adds;
  - in July, medium is cheaper per run and dearer in total, so `rebound` holds the switch;
  - in July, another model answers for small, which `drift` and `regression` both catch."""


def ensure_demo(folder: Path) -> Path:
    """Writes the files that are missing. A person's edits to the others are kept."""
    settings = resources.files(__name__).joinpath(STUDY_FILE).read_bytes()
    study = folder / STUDY_FILE
    is_demo = study.exists() and study.read_bytes().startswith(settings.splitlines()[0])
    if not is_demo and folder.exists() and any(folder.iterdir()):
        remedy = "Name a new folder: `ruhroh-assets demo FOLDER`."
        raise InputError(Fault(str(folder), None, "holds files that aren't the demo's", remedy))
    for name, content in ({STUDY_FILE: settings} | source_files()).items():
        if not (folder / name).exists():
            write_atomically(folder / name, content)
    return folder
