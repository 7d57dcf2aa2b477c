import sys
from pathlib import Path

import pytest

from tell.evaluation import meteor
from tell.evaluation.meteor import Meteor, MeteorUnavailableError


def test_real_java_scores_awkward_captions_and_several_files(java):
    pairs = [("a dog runs on the beach", "the dog is running at a shore"), ("Zoë sat down", "Zoë sat down")]
    awkward = [("a\r\nb c", "ab c"), ("a b", ""), ("", "x"), ("", ""), ("a\u2028b", "\x85")]
    scorer = Meteor()
    try:
        broken, terms = scorer.terms(awkward), scorer.terms(pairs)
    finally:
        scorer.close()
    assert meteor.meteor(broken).tolist() == pytest.approx([1, 0, 0, 0, 0])
    # As the toolkit's own wrapper gives them.
    assert meteor.meteor(terms).tolist() == pytest.approx([0.234576421, 1])
    assert meteor.meteor(terms.sum(axis=0)) == pytest.approx(0.36401892)


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        ("import time; time.sleep(60)", "gave no answer"),
        ("import sys; sys.exit('Could not reserve the heap')", "Could not reserve the heap"),
        ("print('Welcome')", "Welcome"),
    ],
)
def test_a_broken_java_is_a_reason_and_never_a_hang(monkeypatch, program, reason):
    fake = Path("java").absolute()
    fake.write_text(f"#!{sys.executable}\n{program}\n")
    fake.chmod(0o755)
    monkeypatch.setattr(meteor, "find_java", lambda: str(fake))
    if "sleep" in program:
        monkeypatch.setattr(meteor, "SECONDS_OF_SILENCE", 0.2)
    scorer = Meteor()
    for _ in range(2):
        with pytest.raises(MeteorUnavailableError, match=reason):
            scorer.terms([("more than a pipe holds", "a caption")] * 10_000)
    scorer.close()
