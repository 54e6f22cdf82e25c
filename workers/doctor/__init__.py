"""The checks of `kubetend doctor`. Each one that fails names its fix."""
