"""One module per outside format, each yielding rows of a plane's table."""
