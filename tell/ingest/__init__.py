"""From what users have (pages, tables, photos, public data sets) to a corpus."""
