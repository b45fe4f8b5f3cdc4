"""``python -m mixmargin``."""

import sys

from mixmargin.cli import main

sys.exit(main())
