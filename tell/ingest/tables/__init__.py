"""Tables with a story and a photo in each row: spreadsheets, JSON Lines, and the hub's data sets."""
