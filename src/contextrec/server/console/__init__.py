"""The routes behind the console. Its page is in `server/page`."""
