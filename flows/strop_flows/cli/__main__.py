import sys

from strop_flows.cli import main

sys.exit(main())
