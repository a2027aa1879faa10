"""Run the fake agent as `python -P -m craze.agents.fake`."""

import sys

from craze.agents.fake.main import main

sys.exit(main())
