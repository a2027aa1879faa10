"""`craze-fake-agent`: a scripted ACP agent, for tests, benchmarks and the `demo` provider.

`main` picks one of the `scripts`, and `agent` serves it. A script is a function that plays a
`session.FakeTurn`, with any of the default handlers replaced.

It stands in for the outside world, so it shares no code with the client that it tests: it writes
raw JSON from threads. It starts in every end-to-end test, so it imports little, and only the
standard library.
"""
