# A separate entry point lets users also name the plugin in `pytest_plugins` or `-p`.
pytest_plugins = ["pytest_roundtrip._plugin.hooks"]
