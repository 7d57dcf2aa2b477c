# What the last release promised, and all that was added since. Written by `make renew`.
variables:
- FILE_FRIENDLY_LOGGING
- NYT_API_KEY
- NYT_API_URL
- TELL_CACHE
- TELL_CORPUS
- TELL_MODEL
- TELL_MONGO_PASSWORD
- TELL_TOKEN
