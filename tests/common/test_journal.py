from tell.common.cache import Journal


def test_a_job_finds_its_own_results_and_no_others(tmp_path):
    for number in range(12):
        Journal(["model", 1], tmp_path).add("a\tb\n", {"caption": f"José\t{number}"})
    assert dict(Journal(["model", 1], tmp_path)) == {"a\tb\n": {"caption": "José\t11"}}
    assert not Journal(["model", 1], tmp_path).has_other_job()
    other = Journal(["model", 2], tmp_path)
    assert not other and other.has_other_job()
    other.delete()
    assert not Journal(["model", 1], tmp_path)


def test_a_later_result_wins_after_starting_afresh(tmp_path):
    for _ in range(3):
        Journal("key", tmp_path).add("a", "stale")
    (journal := Journal("key", tmp_path)).delete()
    journal.add("a", "earlier")
    Journal("key", tmp_path).add("a", "later")
    assert Journal("key", tmp_path)["a"] == "later"


def test_a_kill_at_any_byte_leaves_only_whole_results(tmp_path):
    journal, results = Journal("key", tmp_path), {"a": [1, 2], "b": 345, "c": "x"}
    for name, result in results.items():
        journal.add(name, result)
    (file,) = tmp_path.iterdir()
    whole = file.read_bytes()
    for end in range(len(whole)):
        file.write_bytes(whole[:end])
        expected = list(results.items())[: whole[: end + 1].count(b"\n")]
        assert list(Journal("key", tmp_path).items()) == expected


def test_an_unusable_cache_stops_no_job(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TELL_CACHE", str(tmp_path / "file"))
    journal = Journal("key")
    journal.add("a", 1)
    assert not Journal("key")
