"""Set how hard a model thinks, once, for every provider, and see proof of what it got."""
