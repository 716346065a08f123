"""One running ponder: config, store, connections and engines, put together."""
