import pytest

from tell.generation.name_rules import NameRule
from tell.text.names import Grounds
from tell.text.tokenizer import PretrainedTokenizer
from tests.support import BART, T5, text_example

ARTICLE = text_example(
    "Erin O’Shea met Guo-Liang Chew, Zoë Müller and John F. Kennedy at the Bank of England in 1962.",
    "Officials in the U.S. and Theresa may visit Chicago and its University. Excavators dug 4,500 holes.",
    title="OBAMA Visits The Museum Of Art",
    date="2019-06-01",
).article
TOKENIZERS = {name: PretrainedTokenizer(name, leading_space=True) for name in (BART, T5)}


@pytest.mark.parametrize("name", TOKENIZERS)
@pytest.mark.parametrize(
    ("caption", "is_allowed"),
    [
        ("(L-R) Erin O'Shea, Guo-Liang Chew and Zoë Müller", True),
        ("John F. Kennedy's visit to the Bank of England in 1962.", True),
        ("Workers greet Obama. The Museum of Art, in the U.S., opened in 2019.", True),
        ("Excavators dig 4,500 holes.", True),
        ("Members of the Bank of England, where I'm working.", True),
        ("Erin Chew speaks.", False),
        ("A talk by Erin O'She", False),
        ("A talk by Ken, in Chicago.", False),
        ("A talk by Theresa May.", False),
        ("Students at the University of Chicago.", False),
        ("Zimbabwe votes.", False),
        ("Chicago in 1963.", False),
        ("Chicago in 196", False),
        ("Chicago on March 4.", False),
    ],
)
def test_a_caption_passes_at_every_token_only_if_the_article_has_its_names(name, caption, is_allowed):
    tokenizer = TOKENIZERS[name]
    rule, ids = NameRule(Grounds(ARTICLE), tokenizer), tokenizer.encode(caption, 99).ids[1:]
    if "<unk>" in tokenizer.decode(ids):
        pytest.skip("this tokeniser cannot write the caption")
    assert all(rule.allows(ids[: end + 1]) for end in range(len(ids))) == is_allowed
