"""The same work done with other libraries. The tests use these as references too."""
