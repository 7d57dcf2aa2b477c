from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tell.data.loader import DataLoader


def lengths(count):
    return np.random.default_rng(0).integers(1, 200, (count, 2))


def seen(batches):
    return Counter(index for batch in batches for index in batch)


@given(st.integers(1, 40), st.integers(1, 9), st.integers(1, 30), st.integers(0, 60), st.integers(1, 60))
def test_an_epochs_examples_do_not_depend_on_batch_size(count, batch_size, bucket_size, start, size):
    batches = DataLoader(batch_size, bucket_size=bucket_size).batches(lengths(count), start, start + size, 3)
    assert seen(batches) == seen(DataLoader(1).batches(lengths(count), start, start + size, 3))
    assert seen(batches).total() == size
    assert sum(len(batch) != batch_size for batch in batches) <= 1


def test_short_epochs_continue_one_stream():
    epochs = [DataLoader(4).batches(lengths(30), start, start + 20, 0) for start in (0, 20, 40)]
    assert seen(batch for epoch in epochs for batch in epoch) == dict.fromkeys(range(30), 2)


def test_order_depends_on_seed_and_epoch_alone():
    def order(start, seed):
        return DataLoader(4).batches(lengths(50), start, start + 50, seed)

    assert order(0, 1) == order(0, 1)
    assert order(0, 1) != order(0, 2) and order(0, 1) != order(50, 1)


def test_bucketing_saves_padding_in_passages_and_captions():
    sizes = lengths(2000)
    padded = sum(sizes[batch].max(axis=0) * len(batch) for batch in DataLoader(16).batches(sizes, 0, 2000, 0))
    assert (padded / sizes.sum(axis=0) < 1.25).all()


@given(st.integers(1, 20), st.integers(1, 5), st.integers(1, 5))
def test_processes_share_out_a_batch_exactly(size, micro_batch_size, processes):
    loader = DataLoader(20, micro_batch_size)
    parts = [part for rank in range(processes) for part in loader.micro_batches(range(size), rank, processes)]
    assert seen(parts) == Counter(range(size))
    assert max(map(len, parts)) <= micro_batch_size
