import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.original_files import write_config
from tests.support import ROOT, tiny_config

SCRIPT = ROOT / "scripts/run_table.py"


@pytest.fixture(autouse=True)
def table(isolated):
    article = {"type": "glove", "vectors": "vectors.txt", "width": 2}
    changes = {"model.contexts": ["article"], "model.encoders.article": article, "trainer.num_epochs": 1}
    lstm = {"type": "lstm", "width": 8, "hidden_width": 8, "layers": 1, "band_factor": 4}
    Path("vectors.txt").write_text("the 1 2\na 3 4\n")
    convolution = tiny_config(changes)
    recurrent = convolution | {"model": convolution["model"] | {"decoder": lstm}}
    for row, config in {"1_lstm_glove": recurrent, "2_transformer_glove": convolution}.items():
        Path("table", row).mkdir(parents=True)
        Path("table", row, "config.yaml").write_text(json.dumps(config))


@pytest.fixture
def run_table(tell, capsys):
    """Runs the script's commands in this process. Returns its status, what it ran, and its errors."""
    spec = importlib.util.spec_from_file_location("run_table", SCRIPT)
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))

    def run(*arguments):
        calls = []

        def in_process(*command, **_):
            outcome = tell(*command)
            assert outcome.code == 0, outcome.err
            runs = [each for each in command if "/seed-" in str(each)]
            if command[0] == "train":
                runs = [Path(each.name, runs[0].name) for each in command[1 : command.index("-s")]]
            runs = [f"{each.parent.name[0]}/{each.name[5:]}" for each in runs]
            calls.append(" ".join([command[0], *runs]))

        script.tell = in_process
        return script.main(["table", "out", *arguments]), calls, capsys.readouterr().err

    return run


def test_it_goes_on_where_it_stopped_and_never_mixes_settings(run_table):
    same = ("-o", "{'search.max_tokens': if row == '1_lstm_glove' then 2 else 3}")
    assert run_table(*same, "--rows", "1_lstm_glove")[:2] == (0, ["train 1/0", "evaluate 1/0", "table 1/0"])
    assert run_table(*same)[1] == ["train 2/0", "evaluate 2/0", "table 1/0 2/0"]

    # As if stopped just before the end of training, with scores from an earlier look.
    Path("out/1_lstm_glove/seed-0/metrics.json").unlink()
    assert run_table(*same, "--rows", "1_lstm_glove", "--seeds", "0 7")[1] == [
        *("train 1/0", "evaluate 1/0", "train 1/7", "evaluate 1/7", "table 1/0 1/7 2/0")
    ]
    configs = [json.loads(path.read_text()) for path in sorted(Path("out").glob("*/*/config.json"))]
    assert [(each["random_seed"], each["search"]["max_tokens"]) for each in configs] == [
        (0, 2),
        (7, 2),
        (0, 3),
    ]

    code, calls, error = run_table("--seeds", "1", "--rows", "2_transformer_glove")
    assert (code, calls) == (1, []) and "search.max_tokens was 2 and is now 4" in error


def test_a_row_may_be_one_of_the_originals_configs(run_table):
    write_config(Path("table/5_transformer_roberta/config.yaml"))
    assert run_table("--rows", "1_lstm_glove")[0] == 0  # every row is checked, though only this one runs


def test_mistakes_stop_it_before_any_training(run_table):
    def refusal(*arguments):
        code, calls, error = run_table(*arguments)
        assert (code, calls) == (1, [])
        return error

    assert "2_transformer_glove, seed 0: model.decoder.layers" in refusal("-o", '{"model.decoder.layers": 2}')
    assert "Did you mean '1_lstm_glove'" in refusal("--rows", "1_lstm")
    Path("out/another_row/seed-0").mkdir(parents=True)
    assert "its own OUT" in refusal()


@pytest.mark.slow
def test_as_a_program_it_prints_only_the_table_and_stops_at_a_failure():
    command = [sys.executable, SCRIPT, "table", "out"]
    Path("vectors.txt").rename("moved.txt")
    failed = subprocess.run(command, capture_output=True, text=True)
    assert failed.returncode == 1 and "no such file of word vectors" in failed.stderr and not failed.stdout
    assert "Traceback" not in failed.stderr and "Scoring" not in failed.stderr

    Path("moved.txt").rename("vectors.txt")
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "CIDEr" in done.stdout and "Kept epoch" not in done.stdout
