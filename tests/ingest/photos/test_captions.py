from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tell.ingest.photos.captions import Captions, is_boilerplate, split_caption


def echoes(field, captions):
    return Captions(captions).are_echoed_in(field)


SENTENCE = "Mayor Ann Lee opens the new bridge over the Aire in Leeds, England, on June 1, 2019."


def is_junk(text):
    return is_boilerplate(text, Path("fair_07.jpg"), ["Canon", "Canon EOS 5D"][::-1])


@pytest.mark.parametrize(
    "text",
    [
        *(
            "OLYMPUS DIGITAL CAMERA",
            "KONICA MINOLTA DIGITAL CAMERA",
            "SONY DSC",
            "SAMSUNG CSC",
            "<KENOX S630>",
        ),
        *("Exif_JPEG_PICTURE", "DCIM\\100GOPRO\\GOPR0001.", "default", "cof", "Canon EOS 5D", "---"),
        *("Created with GIMP", "Processed with VSCO with a6 preset", "IMG_0042", "fair_07", "a.JPG"),
        *("filter: 0; intensity: 0.0; module: photo", "Enter caption here", "Untitled"),
    ],
)
def test_what_no_person_wrote(text):
    assert is_junk(text)


@pytest.mark.parametrize(
    "text",
    [
        *("David", "Smart", "A man holds an Olympus digital camera.", "A Canon EOS 5D on show", "橋が開通"),
        *("Left: Ann; Centre: Bob; Right: Cy", "DJI 400 drones fly over Leeds.", "Made with love in Leeds"),
    ],
)
def test_what_a_person_did(text):
    assert not is_junk(text)


@pytest.mark.parametrize(
    ("ending", "credit"),
    [
        ("(AP Photo/Tom Okafor, File)", "AP Photo/Tom Okafor, File"),
        ("(Photo by Tom Okafor/Getty Images)", "Tom Okafor/Getty Images"),
        ("(Photo by Tom Okafor/Getty Images) *** Local Caption *** Ann Lee", "Tom Okafor/Getty Images"),
        ("REUTERS/Tom Okafor", "REUTERS/Tom Okafor"),
        ("REUTERS/Tom Okafor (BRITAIN - Tags: POLITICS) - RTX1ABCD", "REUTERS/Tom Okafor"),
        (
            "AFP PHOTO / TOM OKAFOR (Photo credit should read TOM OKAFOR/AFP/Getty Images)",
            "AFP PHOTO / TOM OKAFOR",
        ),
        ("(Photo by Tom OKAFOR / AFP) (Photo by TOM OKAFOR/AFP via Getty Images)", "Tom OKAFOR / AFP"),
        ("EPA-EFE/TOM OKAFOR", "EPA-EFE/TOM OKAFOR"),
        ("Photographer: Tom Okafor/Bloomberg", "Tom Okafor/Bloomberg"),
        ("(Tom Okafor/The Yorkshire Post)", "Tom Okafor/The Yorkshire Post"),
        ("Mandatory Credit: Tom Okafor-USA TODAY Sports", "Tom Okafor-USA TODAY Sports"),
    ],
)
def test_agencies_credits_are_split_off(ending, credit):
    assert split_caption(f"{SENTENCE} {ending}") == (SENTENCE, credit)


@pytest.mark.parametrize(
    "text", [SENTENCE, "Ann Lee (left) and Tom Okafor (right)", "Ann Lee (LABOUR PARTY)"]
)
def test_a_caption_without_a_credit_stays_whole(text):
    assert split_caption(text) == (text, None)


def test_the_photos_own_creator_is_known_for_a_credit():
    assert split_caption("The bridge (tokafor)", ["tokafor"]) == ("The bridge", "tokafor")


@pytest.mark.parametrize(
    "copy", [SENTENCE, SENTENCE.upper(), f"{SENTENCE[:32]}...", f"LEEDS: {SENTENCE} (AP)", SENTENCE[10:70]]
)
def test_copies_of_a_caption(copy):
    assert echoes(copy, ["Another.", SENTENCE])


def test_a_short_caption_lightly_edited():
    assert echoes("Ann Lee opens bridge", ["Ann Lee opens the bridge."])


@pytest.mark.parametrize("headline", ["Leeds gets its bridge", "Mayor Ann Lee", "New bridge opens in Leeds"])
def test_a_real_headline_is_no_copy(headline):
    assert not echoes(headline, [SENTENCE])


@given(
    st.text(st.characters(categories=["Ll", "Lo", "Zs"]), min_size=1).filter(str.strip), st.integers(64, 256)
)
def test_any_caption_cut_to_fit_a_field_is_a_copy(caption, limit):
    caption = " ".join((caption * 5).split())
    assert echoes(caption[:limit], [caption])
