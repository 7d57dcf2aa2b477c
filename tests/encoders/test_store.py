import errno
from pathlib import Path

import numpy as np
import pytest
import torch

from tell.common import TellError
from tell.encoders.store import FeatureStore

KEYS = [bytes(16), b"a" + bytes(15), b"a" * 16, bytes(15) + b"\xff"]


def features(positions):
    return {"vectors": torch.full((positions, 64), positions).half(), "boxes": torch.ones(positions, 4)}


def opened_at(path):
    return FeatureStore(path).open_folder("one", {})


def test_two_writers_share_a_folder_and_empty_features_are_kept(tmp_path):
    first, second = opened_at(tmp_path), opened_at(tmp_path)
    first.add({KEYS[0]: features(0)})
    second.add({KEYS[2]: features(2), KEYS[1]: features(1)})
    first.refresh()
    for positions in range(3):
        torch.testing.assert_close(first.get(KEYS[positions]), features(positions))
    assert first.get(KEYS[3]) is None
    assert first.holds(np.array([*KEYS, b"\xff" * 16], "S16")).tolist() == [True, True, True, False, False]


def one_shard(path):
    opened_at(path).add({KEYS[0]: features(1), KEYS[1]: features(2)})
    (shard,) = path.glob("one/*.safetensors")
    return shard


def damage_last_vector(shard):
    raw = shard.read_bytes()
    shard.write_bytes(raw[:-40] + b"\1" + raw[-39:])  # the two keys come last


def test_fields_of_any_type_come_back_as_they_were(tmp_path):
    kinds = torch.bool, torch.uint8, torch.int32, torch.int64, torch.float64
    row = features(2) | {str(kind): torch.arange(6).reshape(3, 2).T.to(kind) for kind in kinds}
    opened_at(tmp_path).add({KEYS[1]: row})
    torch.testing.assert_close(opened_at(tmp_path).get(KEYS[1]), row)


def test_damage_to_any_byte_is_noticed(tmp_path, caplog):
    shard = one_shard(tmp_path)
    raw = shard.read_bytes()
    flipped = [raw[:place] + bytes([raw[place] ^ 1]) + raw[place + 1 :] for place in range(len(raw))]
    for damaged in [*flipped, b"", raw[:5], raw[:100], raw[:-1], raw + b"\0"]:
        shard.write_bytes(damaged)
        caplog.clear()
        opened = opened_at(tmp_path)
        for positions in (1, 2):
            found = opened.get(KEYS[positions - 1])
            assert found is None or all(
                map(torch.equal, found.values(), reversed(features(positions).values()))
            )
        assert "is damaged" in caplog.text and not shard.exists()


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"")], ids=["deleted", "cut"])
def test_a_shard_that_is_lost_while_in_use_can_be_stored_again(tmp_path, harm):
    shard, opened = one_shard(tmp_path), opened_at(tmp_path)
    harm(shard)
    assert (opened.get(KEYS[0]), opened.get(KEYS[1]), opened.losses) == (None, None, 1)
    one_shard(tmp_path)
    opened.refresh()
    torch.testing.assert_close(opened.get(KEYS[1]), features(2))


def test_verifying_finds_damage_that_no_example_has_met(tmp_path):
    shard = one_shard(tmp_path)
    damage_last_vector(shard)
    assert opened_at(tmp_path).get(KEYS[0]) and shard.exists()
    for rank in range(3):
        opened_at(tmp_path).verify(rank, 3)
    assert not shard.exists()


def test_a_damaged_shard_of_a_read_only_store_is_reported_once(tmp_path, monkeypatch, caplog):
    def refuse(path):
        raise OSError(errno.EROFS, "Read-only file system")

    shard = one_shard(tmp_path)
    damage_last_vector(shard)
    monkeypatch.setattr(Path, "unlink", refuse)
    opened = opened_at(tmp_path)
    for _ in range(2):
        assert opened.get(KEYS[1]) is None
        opened.refresh()
    assert caplog.text.count("is damaged") == 1


def test_a_newer_store_is_refused(tmp_path):
    (tmp_path / "store.json").write_text('{"format": "tell-store", "version": 99}')
    with pytest.raises(TellError, match="version 99"):
        opened_at(tmp_path)
