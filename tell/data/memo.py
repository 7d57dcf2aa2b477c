"""Goes with its last caller."""

from tell.common.fingerprints import SETTLING_NANOSECONDS as SETTLING_NANOSECONDS
from tell.common.fingerprints import settings_digest

key_digest = settings_digest
