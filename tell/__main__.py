import sys

from tell.commands import main

sys.exit(main())
