"""Resources. A field that is left out takes its value from rowferry's settings."""
