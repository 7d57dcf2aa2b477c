"""Folders of photos whose captions are in their metadata, as picture desks keep them."""
