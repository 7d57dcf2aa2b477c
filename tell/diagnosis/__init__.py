"""What `tell doctor` checks. It must work where nothing else does, so each check imports its own needs."""
