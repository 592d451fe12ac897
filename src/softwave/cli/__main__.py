import sys

from softwave.cli import main

sys.exit(main())
