"""The figures printed in Transform and Tell (Tran, Mathews and Xie, CVPR 2020). None was measured by us."""

from typing import NamedTuple

DATASETS = {"nytimes": "NYTimes800k", "goodnews": "GoodNews"}

CONTEXTS = ("image", "article", "faces", "objects")

EXPERIMENTS = {
    "1_lstm_glove": "LSTM + GloVe + IA",
    "2_transformer_glove": "Transformer + GloVe + IA",
    "3_lstm_roberta": "LSTM + RoBERTa + IA",
    "4_no_image": "Transformer + RoBERTa",
    "5_transformer_roberta": "+ image attention",
    "6_transformer_weighted_roberta": "+ weighted RoBERTa",
    "7_transformer_location_aware": "+ location-aware",
    "8_transformer_faces": "+ face attention",
    "9_transformer_objects": "+ object attention",
}
"""The original release's name for each row, and the paper's."""

SWAPS = (
    ("3_lstm_roberta", "1_lstm_glove"),
    ("5_transformer_roberta", "2_transformer_glove"),
    ("5_transformer_roberta", "3_lstm_roberta"),
)
"""Rows that differ by one part, the encoder or the decoder, and that are not neighbours in the table."""

TABLE_COLUMNS = {
    "table3": "bleu4 rouge cider entities-p entities-r people-p people-r rare-p rare-r",
    "table5": "bleu1 bleu2 bleu3 bleu4 rouge meteor cider",
    "table6": "names-p names-r new-p new-r length ttr flesch",
    "table7": "gpe-p gpe-r org-p org-r date-p date-r",
}

REFERENCE_FIGURES = {
    "nytimes": {"length": "18.4", "ttr": "94.6", "flesch": "63.9"},
    "goodnews": {"length": "18.1", "ttr": "94.9", "flesch": "65.4"},
}

# Rows are numbered as in Table 3: 1 to 10 are GoodNews, and 11 to 19 NYTimes800k. Table 5 also repeats
# three columns of Table 3.
_TABLE_3 = """
row  bleu4  rouge  cider  entities-p  entities-r  people-p  people-r  rare-p  rare-r
  1   0.89   12.2   13.1        8.23        6.06      9.38      6.55    1.06    12.5
  2   0.76   12.2   12.7        8.87        5.64      11.9      6.98    1.58    12.6
  3   1.97   13.6   13.9        10.7        7.09      9.07      5.36       0       0
  4   3.48   17.0   25.2        14.3        11.1      14.5      10.5       0       0
  5   3.45   17.0   28.6        15.5        12.0      16.4      12.4    2.75    8.64
  6   4.60   18.6   40.9        19.3        16.1      24.4      18.7    10.7    18.7
  7   5.45   20.7   48.5        21.1        17.4      26.9      20.7    12.2    20.9
  8    6.0   21.2   53.1        21.8        18.5      28.8      22.8    16.2    26.0
  9   6.05   21.4   54.3        22.0        18.6      29.3      23.3    15.5    24.5
 10   6.05   21.4   53.8        22.2        18.7      29.2      23.1    15.6    26.3
 11   1.77   13.1   12.1        10.2        7.24      8.83      5.73       0       0
 12   2.75   15.9   20.3        13.2        10.8      13.2      9.66       0       0
 13   3.29   16.1   24.9        15.1        12.9      17.7      14.4    7.47    9.50
 14   4.26   17.3   33.9        17.8        16.3      23.6      19.7    21.1    16.7
 15   5.01   19.4   40.3        20.0        18.1      28.2      23.0    24.3    19.3
 16   5.75   19.9   45.1        21.1        19.6      29.7      25.4    29.6    22.8
 17   6.36   21.4   52.8        24.0        21.9      35.4      30.2    33.8    27.2
 18   6.26   21.5   53.9        24.2        22.1      36.5      30.8    33.4    26.4
 19   6.30   21.7   54.4        24.6        22.2      37.3      31.1    34.2    27.0
"""

_TABLE_5 = """
row  bleu1  bleu2  bleu3  meteor
  1   9.04   3.66   1.71    4.37
  2   8.10   3.26   1.48    4.17
  3   14.1   6.50   3.36    5.54
  4   18.8   9.72   5.55    7.63
  5   18.0   9.54   5.51    7.68
  6   19.7   11.3   6.96    8.82
  7   21.6   12.7   8.09    9.74
  8   22.3   13.4   8.72    10.1
  9   22.4   13.5   8.77    10.2
 10   22.4   13.5   8.80    10.3
 11   13.4    6.0   3.06    5.34
 12   16.8   8.28   4.56    6.94
 13   17.0   8.92   5.19    7.31
 14   18.2   10.2   6.37    8.14
 15   20.0   11.6   7.38    9.05
 16   20.9   12.5   8.18    9.56
 17   21.8   13.5   8.96    10.3
 18   21.6   13.3   8.85    10.3
 19   21.6   13.4   8.90    10.3
"""

_TABLE_6 = """
row  names-p  names-r  new-p  new-r  length   ttr  flesch
  1     16.5     12.2   2.70   12.0    9.89  92.2    78.3
  2     19.2     11.0   4.21   12.3    9.14  90.7    77.6
  3     16.1     11.3      0      0    14.0  89.5    77.2
  4     22.7     18.4      0      0    16.0  88.4    73.9
  5     25.1     20.8   1.68   7.86    15.0  89.0    75.7
  6     30.7     26.0   7.69   16.4    15.1  90.0    73.0
  7     33.4     28.0   8.53   19.3    15.2  90.0    72.5
  8     33.9     29.6   15.2   24.4    15.5  90.8    71.8
  9     34.3     29.8   13.6   22.2    15.4  90.8    71.8
 10     34.7     29.9   13.3   23.6    15.3  90.9    72.0
 11     15.8     12.4      0      0    13.9  88.7    76.1
 12     21.5     18.2      0      0    14.8  88.8    71.9
 13     24.1     21.8   3.28   7.18    14.8  89.3    73.3
 14     28.0     26.0   13.4   14.5    15.2  90.4    71.4
 15     31.1     28.7   15.6   17.2    15.1  90.1    71.5
 16     31.8     30.5   21.7   20.2    15.5  91.6    70.1
 17     36.4     34.1   26.3   25.3    15.1  91.7    70.8
 18     36.8     34.2   26.2   24.2    14.9  91.8    70.9
 19     37.2     34.5   26.7   25.1    14.8  91.9    71.2
"""

_TABLE_7 = """
row  gpe-p  gpe-r  org-p  org-r  date-p  date-r
  1   12.0   11.5   5.67   7.45    6.12    4.03
  2   12.8   8.41   5.81   7.36    5.86    4.06
  3   15.6   12.8   14.0   8.58    11.0    8.20
  4   20.8   18.8   16.6   11.8    12.0    10.1
  5   20.8   19.2   16.9   12.3    13.4    10.9
  6   22.6   22.5   20.4   16.3    13.8    12.6
  7   25.8   24.5   21.0   17.3    14.4    13.0
  8   25.0   24.2   22.0   18.7    14.3    13.1
  9   24.9   24.4   21.6   18.5    14.7    13.3
 10   25.6   24.7   22.4   18.7    15.1    13.3
 11   16.0   14.7   8.60   4.89    11.3    8.31
 12   19.1   21.8   12.1   7.95    11.3    10.1
 13   20.2   22.2   13.1   8.95    11.8    11.1
 14   21.4   25.4   15.8   12.2    12.0    12.5
 15   23.9   27.3   17.6   13.6    12.8    13.2
 16   24.2   28.2   19.2   15.6    13.9    14.3
 17   26.8   30.1   20.9   17.3    14.1    14.1
 18   26.9   30.6   20.7   16.5    13.9    14.1
 19   26.8   30.6   21.9   17.2    13.7    13.8
"""


class PaperRow(NamedTuple):
    number: int
    title: str
    experiment: str | None
    """None for earlier work that the paper quotes."""
    figures: dict[str, str]
    """By column, as printed."""


def paper_rows(dataset: str) -> list[PaperRow]:
    rows: list[tuple[str | None, str]] = list(EXPERIMENTS.items())
    if dataset == "goodnews":  # whose articles don't say where a photo stands
        earlier = [(None, "Biten (Avg + CtxIns)"), (None, "Biten (TBB + AttIns)")]
        rows = [*earlier, *(row for row in rows if row[0] != "7_transformer_location_aware")]
    numbered = enumerate(rows, start=1 if dataset == "goodnews" else 11)
    return [PaperRow(number, title, experiment, _figures(number)) for number, (experiment, title) in numbered]


def _figures(number: int) -> dict[str, str]:
    figures: dict[str, str] = {}
    for table in (_TABLE_3, _TABLE_5, _TABLE_6, _TABLE_7):
        lines = table.strip().splitlines()
        figures |= zip(lines[0].split()[1:], lines[number].split()[1:], strict=True)
    return figures
