import urllib.error
import urllib.request

import pytest

from ruhroh_assets.report.start_page import serving_reports


@pytest.fixture(scope="module")
def get(tmp_path_factory):
    study = tmp_path_factory.mktemp("study")
    for name in ("evidence/june/report.html", "evidence/july/report.html", "study.yaml"):
        (study / name).parent.mkdir(parents=True, exist_ok=True)
        (study / name).write_text(name)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with serving_reports(study, lambda window: f"start of {window}") as url:
        yield lambda path, **headers: opener.open(
            urllib.request.Request(url + path, headers=headers)
        ).read()


def test_it_serves_the_start_page_and_the_reports(get):
    assert (get(""), get("?window=june")) == (b"start of None", b"start of june")
    assert get("july/report.html") == b"evidence/july/report.html"


@pytest.mark.parametrize("path", ["../study.yaml", "%2e%2e/study.yaml", "july", "%2Fetc", "a%00"])
def test_it_serves_nothing_else(get, path):
    with pytest.raises(urllib.error.HTTPError, match="404"):
        get(path)


def test_it_answers_only_to_a_local_name(get):
    with pytest.raises(urllib.error.HTTPError, match="404"):
        get("july/report.html", Host="example.com:80")
