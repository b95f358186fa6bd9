"""The `fastbody` command. Each module is one command: it parses, calls the library and prints."""
