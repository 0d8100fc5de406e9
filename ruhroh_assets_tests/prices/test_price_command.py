import json

from typer.testing import CliRunner

from ruhroh_assets.cli.app import app


def test_a_model_without_a_price_is_named_and_makes_coverage_partial(tmp_path):
    runs, table = tmp_path / "runs.csv", tmp_path / "prices.json"
    runs.write_text(
        "run_id,target,task,status,score,model,input_tokens,output_tokens\n"
        "r1,a,t1,passed,1,known,100000,10000\n"
        "r2,a,t2,passed,1,other,50000,5000\n"
    )
    table.write_text('{"known": {"in": 2, "out": 10}}')
    done = CliRunner().invoke(app, ["price", str(runs), "--prices", str(table), "--json"])
    result = json.loads(done.stdout)
    assert (result["totals"], result["coverage"]) == ({"USD": "0.3"}, "partial")
    assert result["unpriced_models"] == ["other"]
