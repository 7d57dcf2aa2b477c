import sys
from pathlib import Path

import pytest

from tell import score
from tell.evaluation import meteor
from tell.evaluation.meteor import meteor_terms
from tests.evaluation.lines import system


def test_real_java_scores_awkward_captions(java):
    pairs = [("a dog runs on the beach", "the dog is running at a shore"), ("Zoë sat down", "Zoë sat down")]
    awkward = [("a\r\nb c", "ab c"), ("a b", ""), ("", "x"), ("", ""), ("a\u2028b", "\x85")]
    terms = meteor_terms([([reference], text) for reference, text in pairs + awkward])
    # As the toolkit's own wrapper gives them.
    assert meteor.meteor(terms).tolist() == pytest.approx([0.234576421, 1, 1, 0, 0, 0, 0])
    assert meteor.meteor(terms[:2].sum(axis=0)) == pytest.approx(0.36401892)


@pytest.mark.slow
def test_several_references_and_paraphrases_score_as_with_the_toolkits_whole_table(java):
    from pycocoevalcap.meteor.meteor import Meteor

    photos = [
        (["A large number of people took part", "Crowds in the square"], "Many people participated"),
        (["The CAFÉ_owner is in favour of the plan", "A man"], "The café owner supports the plan"),
        (["李明 met the head of state²", "Two men"], "李明 met the president"),
    ]
    terms = meteor_terms(photos)
    truths, guesses = (dict(enumerate(side)) for side in zip(*photos, strict=True))
    whole, each = Meteor().compute_score(truths, {row: [text] for row, text in guesses.items()})
    assert terms[:, 16:20].any(axis=1).all()  # the paraphrase stage
    assert [meteor.meteor(terms.sum(axis=0)), *meteor.meteor(terms)] == pytest.approx([whole, *each])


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
        monkeypatch.setattr(meteor, "SECONDS_TO_START", 0)
    scores = score(system(0.5, articles=1))
    assert scores["METEOR"] is None and reason in scores["unavailable"]["METEOR"] and scores["ROUGE"] > 0
