from pathlib import Path

import pytest

from tell.common import ConfigurationError
from tell.config.trust import refuse_untrusted, vetted


def test_a_saved_config_chooses_no_place_or_server(caplog):
    reader = {"type": "nytimes", "mongo_port": 27017}
    chosen = {"corpus_dir": "theirs", "mongo_host": "theirs.invalid"}
    config = {"dataset_reader": reader | chosen, "store": {"path": "theirs", "max_gb": 1}}
    assert vetted(config, Path("run")) == {"dataset_reader": reader, "store": {"max_gb": 1}}
    assert "sets store.path to 'theirs'" in caplog.text and config["store"]["path"] == "theirs"
    with pytest.raises(ConfigurationError, match=r"sets dataset_reader\.corpus_dir"):
        refuse_untrusted(config, Path("config.yaml"))


@pytest.mark.parametrize(
    ("name", "holds"),
    [("en_core_web_sm", True), ("./their/folder", False), ("pip", False), ("blank:en", False)],
)
def test_only_a_published_spacy_pipeline_is_loaded_unasked(name, holds):
    config = {"search": {"pool": [{"check": {"spacy_model": name}}]}}
    assert (vetted(config, Path("run")) == config) == holds
