import pytest
import torch

from tell.common import TellError
from tell.data.store import FeatureStore

KEYS = [bytes(16), b"a" + bytes(15), b"a" * 16, bytes(15) + b"\xff"]


def features(positions):
    return {"vectors": torch.full((positions, 64), positions).half(), "boxes": torch.ones(positions, 4)}


def shelf(path):
    return FeatureStore(path).shelf("one", {})


def test_two_writers_share_a_shelf_and_empty_features_are_kept(tmp_path):
    first, second = shelf(tmp_path), shelf(tmp_path)
    first.add({KEYS[0]: features(0)})
    second.add({KEYS[2]: features(2), KEYS[1]: features(1)})
    first.refresh()
    for positions in range(3):
        torch.testing.assert_close(first.get(KEYS[positions]), features(positions))
    assert first.get(KEYS[3]) is None and b"\xff" * 16 not in first


@pytest.mark.parametrize(
    "damage", [lambda raw: raw[:-9], lambda raw: b"", lambda raw: raw[:-99] + b"\x01" + raw[-98:]]
)
def test_a_damaged_shard_is_never_served(tmp_path, damage, caplog):
    shelf(tmp_path).add({KEYS[0]: features(3)})
    (shard,) = tmp_path.glob("one/*.safetensors")
    shard.write_bytes(damage(shard.read_bytes()))
    assert shelf(tmp_path).get(KEYS[0]) is None
    assert "is damaged" in caplog.text and not shard.exists()


def test_a_newer_store_is_refused(tmp_path):
    (tmp_path / "store.json").write_text('{"format": "tell-store", "version": 99}')
    with pytest.raises(TellError, match="version 99"):
        shelf(tmp_path)
