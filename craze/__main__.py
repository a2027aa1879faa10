"""`python -m craze`, which is how craze starts its own hosts and hub."""

from craze.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
