"""One module for each wire format. Each reads and writes requests, replies and streams: see `wire.Format`."""
