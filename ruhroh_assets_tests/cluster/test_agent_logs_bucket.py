"""A study of agent logs in S3, whose clone lies on the machine that runs it."""

import pytest

from ruhroh_assets.io import bucket, workers
from ruhroh_assets.sources import log_files
from ruhroh_assets_tests.cluster.services import files_of, upload
from ruhroh_assets_tests.logged_work import SECRET, logged_study, write_study
from ruhroh_assets_tests.studies import cli, compute, run_json

pytestmark = pytest.mark.cluster


def test_logs_that_grow_and_are_collected_give_the_bytes_of_a_local_study(
    remote, tmp_path, monkeypatch
):
    clone = logged_study(local := tmp_path / "local").path.rename(tmp_path / "clone")
    write_study(local, changes=[{"path": str(clone), "format": "git"}])
    upload(local, remote)
    whole = (local / (log := "logs/session-1.jsonl")).read_bytes()
    bucket.put(remote / log, whole[:-50])  # its edit awaits a result
    with monkeypatch.context() as patch:
        patch.setattr(log_files, "_WORTH_A_PROCESS", 1)
        patch.setattr(workers, "cores", lambda: 2)
        cli("collect", remote)
    bucket.put(remote / log, whole)

    answer = run_json(remote)
    assert answer["windows"]["all"]["production"]["changes"]["accepted"] == 1
    assert answer["uncollected_sessions"] == 1

    def digests(study):
        return {name: record.digest for name, record in compute(study).current.items()}

    cli("collect", remote)
    bucket.empty(remote / "logs")
    assert digests(remote) == digests(local)
    assert SECRET.encode() not in b"".join(files_of(remote).values())
