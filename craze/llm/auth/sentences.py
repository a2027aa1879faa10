"""What the command line and the TUI both tell a user who has signed in."""

from craze.llm.auth.authorization import SignedIn

_NOTICE = (
    "You're using your ChatGPT plan.",
    "Eligible usage in this app uses your ChatGPT plan. "
    "Manage usage in your ChatGPT settings: https://chatgpt.com/settings/usage",
)
_MODELS_NAMED = 5


def signed_in_lines(outcome: SignedIn, again: str = "craze auth login chatgpt") -> list[str]:
    """`again` is how to start another sign-in."""
    signed_in = f"Signed in to ChatGPT as {outcome.who}"
    if outcome.plan_usage:
        return [f"{signed_in}.", *(_NOTICE if outcome.shows_notice else ())]
    return [
        f"{signed_in}, but ChatGPT plan usage is off: the account did not allow craze to use its "
        "ChatGPT plan, so the plan's models cannot be used.",
        f"To turn it on, run {again} again and allow ChatGPT plan usage when ChatGPT asks.",
    ]


def models_line(aliases: list[str]) -> str:
    named = aliases[:_MODELS_NAMED] + ["…"] * (len(aliases) > _MODELS_NAMED)
    return f"ChatGPT plan models: {', '.join(named)}"
