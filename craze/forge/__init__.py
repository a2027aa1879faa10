"""One typed client for GitHub, Gitea and Forgejo, and the profiles that say which to call."""
