"""Seeded changes to valid samples, which keep enough of the structure to get past the first check."""

import io
import re
import zipfile

ODD_TEXTS = [
    *" \0\n\r\x1a\ufeff\u200b\u2028\x85\xa0\u0301\ud83d😀İß",
    *("", "²", "٣", "①", "-1", "0", "1e999", "NaN", "9" * 30, "9" * 5000, "a" * 300, "..", "~", "~\0", "/"),
    *("\\", '"', "'", ",", ";", "|", "\t", "(", ")", "[", "]", "{", "}", "<", ">", "&", "%", "%00", "#"),
    *("&#0;", "&#xd800;", "&#" + "9" * 5000 + ";", "\ufffe", "_xD800_", "<p>", "</p>", "<!--", "</div>"),
    *("http://", "//[", "https://[::1", "https://xn--/", "https://a.example:99999/", "file://", "C:\\"),
    *(
        ":",
        ".",
        "©",
        "Credit:",
        "(AP Photo/Ann Lee)",
        "Photo by",
        "...",
        "[photo]",
        "2019-02-30",
        "01/02/2024",
    ),
]
ODD_VALUES = [None, True, -1, 2**70, 1.5, float("inf"), float("nan"), [], {}, [[]], [None], {"": {}}]
ODD_BYTES = [bytes.fromhex(each) for each in ("00", "ff", "80", "81", "c3", "fffe", "00000000", "7fffffff")]

_TOKEN = re.compile(r"<[^<>]*>|\w+|.", re.DOTALL)
_ATTRIBUTE_VALUE = re.compile(r'(?<==")[^"]*')


def text(random, sample, others=()):
    """Tags, words and marks are dropped, moved, repeated, or replaced by odd ones or by those of `others`."""
    tokens = _TOKEN.findall(sample)
    for _ in range(random.choice((1, 1, 2, 3, 6))):
        start = random.randrange(len(tokens) + 1)
        end = start + random.choice((0, 1, 1, 1, 2, 5, 20))
        lent = _TOKEN.findall(random.choice([sample, *others]))
        place = random.randrange(len(lent) + 1)
        tokens[start:end] = random.choice(
            [
                [],
                [random.choice(ODD_TEXTS)],
                [random.choice(ODD_TEXTS)],
                tokens[start:end] * random.choice((2, 3, 30)),
                lent[place : place + random.choice((1, 3, 30))],
            ]
        )
    return "".join(tokens)


def markup(random, sample, others=()):
    """Also reaches inside tags, to their attributes' values."""
    values = list(_ATTRIBUTE_VALUE.finditer(sample))
    if values and random.random() < 0.5:
        value = random.choice(values)
        sample = sample[: value.start()] + text(random, value[0]) + sample[value.end() :]
        if random.random() < 0.5:
            return sample
    return text(random, sample, others)


def value(random, sample):
    """One part of a JSON value is changed, dropped, nested, or given another type."""
    if isinstance(sample, dict | list) and sample and random.random() < 0.85:
        changed = sample.copy()
        key = random.choice(list(sample) if isinstance(sample, dict) else range(len(sample)))
        chance = random.random()
        if chance < 0.1:
            del changed[key]
        elif chance < 0.2 and isinstance(sample, dict):
            changed[text(random, key)] = changed.pop(key)
        else:
            changed[key] = value(random, sample[key])
        return changed
    if isinstance(sample, str) and random.random() < 0.6:
        return text(random, sample)
    if random.random() < 0.2:
        in_list = random.random() < 0.5
        for _ in range(random.choice((1, 2, 400, 800))):
            sample = [sample] if in_list else {"name": sample}
        return sample
    return random.choice([*ODD_VALUES, random.choice(ODD_TEXTS)])


def binary(random, sample):
    content = bytearray(sample)
    for _ in range(random.choice((1, 1, 2, 4))):
        place, odd = random.randrange(len(content) + 1), random.choice([*ODD_BYTES, random.randbytes(1)])
        if random.random() < 0.1:
            del content[place:]
        else:
            content[place : place + random.choice((0, len(odd), len(odd), 8))] = odd
    return bytes(content)


def saved(random, content):
    """As bytes, now and then in another encoding, or damaged."""
    encoding = random.choice(["utf-8"] * 8 + ["utf-16", "cp1252"])
    raw = content.encode(encoding, "replace" if encoding == "cp1252" else "surrogatepass")
    return binary(random, raw) if random.random() < 0.1 else raw


def zipped(random, sample, names):
    """A zip file in which the XML of one of `names` is changed."""
    chosen, stream = random.choice(names), io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(sample)) as old, zipfile.ZipFile(stream, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            is_chosen = name == chosen
            new.writestr(
                name, markup(random, content.decode()).encode(errors="replace") if is_chosen else content
            )
    return stream.getvalue()
