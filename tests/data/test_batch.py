import torch
from hypothesis import given
from hypothesis import strategies as st

from tell.data import Context
from tell.data.batch import Packed, padded_size
from tests.support import CPU


@given(st.integers(1, 600), st.sampled_from([32, 64]))
def test_a_few_sizes_hold_every_length_and_waste_under_half(most, least):
    sizes = {length: padded_size(length, most, least) for length in range(most + 1)}
    assert all(length <= size <= min(most, max(least, 2 * length - 1)) for length, size in sizes.items())
    assert len(set(sizes.values())) <= 6 and padded_size(most + 1, most, least) == most + 1


@given(
    st.lists(st.integers(0, 9), min_size=1, max_size=4),
    st.sampled_from([(1,), (3,), (2, 5)]),
    st.sampled_from([torch.float16, torch.float32]),
    st.integers(0, 3),
)
def test_packed_rows_come_back_padded_with_zeros_and_all_in_one_buffer(lengths, shape, dtype, spare):
    torch.manual_seed(0)
    rows = [
        {"vectors": torch.randn(each, *shape).to(dtype), "token_ids": torch.arange(each)} for each in lengths
    ]
    longest, ids = max(lengths), [{"token_ids": torch.tensor([7], dtype=torch.int32)}] * len(rows)
    found = Packed({"rows": rows, "ids": ids}, {"rows": longest + spare, "ids": 1}).to(CPU)
    for field in ("vectors", "token_ids", "mask"):
        padded, expected = getattr(found["rows"], field), getattr(Context.collate(rows), field)
        torch.testing.assert_close(padded[:, :longest], expected, atol=0, rtol=0)
        assert padded.size(1) == longest + spare and not padded[:, longest:].any()
    assert found["ids"].token_ids.tolist() == [[7]] * len(rows) and not found["ids"].vectors.size(2)
    tensors = [found["rows"].vectors, found["rows"].mask, found["ids"].token_ids]
    assert len({each.untyped_storage().data_ptr() for each in tensors}) == 1
