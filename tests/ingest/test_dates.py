import contextlib
from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tell.common.errors import DataError
from tell.ingest.dates import AmbiguousDateError, order_of, parse_date

SPELLINGS = """2019-06-21|2019/6/21|2019.06.21|2019:06:21 10:11:12|20190621|20190621T101112Z|20190621101112
2019-06-21T23:30:00-05:00|2019-06-21T10:11:12.123+0000|21/06/2019|6/21/2019|21.06.2019|21. 6. 2019|21-06-19
6/21/19 5:04 PM|21 June 2019|June 21, 2019|Jun. 21st, 2019|21-Jun-19|21JUN2019|Friday, June 21, 2019
Fri, 21 Jun 2019 10:11:12 GMT|Fri 21/06/2019|June 21, 2019, 5:00 a.m. ET|2019年6月21日|43637|43637.75
1561111111|1561111111000| '2019-06-21 """


@pytest.mark.parametrize("value", [*SPELLINGS.replace("\n", "|").split("|"), datetime(2019, 6, 21, 9), 43637])
def test_spellings(value):
    assert parse_date(value) == "2019-06-21"


@pytest.mark.parametrize(
    ("value", "order", "expected"),
    [
        ("June 2019", None, "2019-06"),
        ("2019", None, "2019"),
        ("Sept. 3, 1968", None, "1968-09-03"),
        ("3-Sep-68", None, "1968-09-03"),
        ("02/02/2024", None, "2024-02-02"),
        ("01/02/2024", "dmy", "2024-02-01"),
        ("01/02/2024", "mdy", "2024-01-02"),
        ("24/02/01", "ymd", "2024-02-01"),
        ("2024-01-02", "dmy", "2024-01-02"),
    ],
)
def test_partial_dates_centuries_and_orders(value, order, expected):
    assert parse_date(value, order) == expected


@pytest.mark.parametrize("value", ["", "soon", "June 3", "2019-02-30", "0000:00:00 00:00:00", "13/13/19", 12])
def test_nothing_is_made_up(value):
    with pytest.raises(DataError, match="is not a date"):
        parse_date(value)


def column(*values):
    order = order_of({value: f"t.csv:{line}" for line, value in enumerate(values, start=1)})
    return [parse_date(value, order) for value in values]


def test_one_clear_date_settles_its_column():
    assert column("01/02/2024", "25/03/2024") == ["2024-02-01", "2024-03-25"]
    assert column("01/02/2024", "03/25/2024") == ["2024-01-02", "2024-03-25"]


@pytest.mark.parametrize("others", [["2024-03-25"], ["25/03/2024", "03/25/2024"]])
def test_an_ambiguous_date_is_named_with_its_remedy(others):
    with pytest.raises(AmbiguousDateError, match=r"t.csv:1: .*'01/02/2024'.*--date-order dmy"):
        column("01/02/2024", *others)


@given(st.dates(date(1851, 1, 1), date(2100, 1, 1)), st.sampled_from(["%d/%m/%Y", "%B %d, %Y", "%Y%m%d"]))
def test_any_day_comes_back(day, spelling):
    assert parse_date(day.strftime(spelling), "dmy") == day.isoformat()


@given(st.lists(st.sampled_from([*"0129-/.: ,T٣", "May", "2019", "pm"])).map("".join) | st.text())
def test_any_text_gives_a_real_date_or_an_error(text):
    with contextlib.suppress(DataError):
        assert date.fromisoformat((parse_date(text) + "-01-01")[:10])
