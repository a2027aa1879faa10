"""API keys, and signing in to a ChatGPT plan with OAuth.

`credentials` lists and stores keys. `sign_in` runs a sign-in, `account` keeps its tokens, and
`renewal` keeps them fresh.
"""
