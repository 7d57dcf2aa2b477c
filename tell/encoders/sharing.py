"""Lets models that train side by side read one stream of encoded batches."""

from collections.abc import Mapping, Sequence

from tell.encoders.features import FeatureSource


def share_sources(models: Sequence[dict[str, FeatureSource]], batch_size: int) -> None:
    """Gives equal extractors one source, which holds its last batch. All must use one store and device."""
    first: dict[str, FeatureSource] = {}

    def shared(source: FeatureSource) -> FeatureSource:
        if source.extractor.stored:  # its fingerprint leaves out what photos bring, and may need weights
            return source
        known = first.setdefault(source.extractor.fingerprint(), source)
        if known is not source:
            known.keep = batch_size
        elif source.origin:
            source.origin = shared(source.origin)
        return known

    for sources in models:
        sources.update({name: shared(source) for name, source in sources.items()})


def worth_storing(models: Sequence[Mapping[str, FeatureSource]]) -> dict[str, FeatureSource]:
    """Each source once, but for those that follow at no cost from one that is read anyway."""
    read = [source for sources in models for source in sources.values()]
    chosen: dict[str, FeatureSource] = {}
    for number, sources in enumerate(models, start=1):
        for name, source in sources.items():
            if source not in chosen.values() and source.origin not in read:
                chosen[f"{name} ({number})" if name in chosen else name] = source
    return chosen
