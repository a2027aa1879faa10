"""`craze-fake-agent`: a scripted ACP agent, for tests, benchmarks and the `demo` provider.

It plays the outside world, so it shares no code with the client that it tests: it writes raw JSON
from threads. It starts in every end-to-end test, so it imports little, and only the standard
library.
"""
