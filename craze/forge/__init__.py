"""The client for GitHub, Gitea and Forgejo, and the watch on a pull request's CI.

Start at `connect.open_forge`, which gives a `client.Forge` for one repository. `profiles` stores
the address and the token, and `git_remote` fetches and pushes with them.
"""
