"""The web page and its API. The routes are the public part; these modules are not."""
