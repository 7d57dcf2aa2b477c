from tell.ingest.credits import bare_credit, split_credit  # noqa: F401
