"""Run the fake agent as `python -P -m craze.fake_agent`."""

import sys

from craze.fake_agent.main import main

sys.exit(main())
