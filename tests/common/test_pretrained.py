import logging

import huggingface_hub.file_download
import pytest

from tell.common import TellError
from tell.common.hub import from_pretrained, pretrained_network

NAME = "distilbert/distilroberta-base"


def load():
    network = pretrained_network("AutoModel", NAME, unused=("pooler.",))
    return network.config.num_hidden_layers, len(from_pretrained("AutoTokenizer", NAME))


def test_a_cached_model_loads_without_a_word_to_the_hub(monkeypatch, caplog):
    load()
    # pytest.fail raises no Exception, so no library can swallow it.
    monkeypatch.setattr(
        huggingface_hub.file_download, "get_hf_file_metadata", lambda *_, **__: pytest.fail("asked the hub")
    )
    caplog.clear()
    with caplog.at_level(logging.INFO):
        assert load() == (6, 50265)
    assert "Downloading" not in caplog.text


@pytest.mark.parametrize("auto_class", ["AutoTokenizer", "AutoProcessor"])
def test_a_config_alone_never_gives_an_empty_tokeniser(tmp_path, auto_class):
    from_pretrained("AutoConfig", NAME).save_pretrained(tmp_path)
    with pytest.raises(TellError, match="no tokeniser files"):
        from_pretrained(auto_class, str(tmp_path))
