"""The documents of a MongoDB database, from a server or straight from `mongodump`'s output."""
