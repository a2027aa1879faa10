"""`/connect`: giving the native agent a key or a sign-in. Imported only when it is used."""
