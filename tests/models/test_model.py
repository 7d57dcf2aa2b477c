from tell.config import build
from tell.models import Model


def test_max_caption_tokens_keeps_the_first_targets_and_adds_no_end_marker():
    def ids(limit):
        section = {
            "encoders": {"article": {"type": "glove", "vectors": "absent.txt"}},
            "decoder": {"type": "lstm", "width": 2, "hidden_width": 2},
            "max_caption_tokens": limit,
        }
        return build(Model, section).caption_ids("Hello world")

    assert ids(None) == ids(3) == [0, 31414, 232, 2]
    assert ids(2) == [0, 31414, 232]
