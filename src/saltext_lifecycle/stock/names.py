"""What Salt calls the files and processes that it makes by itself."""

# Salt writes this config file at every start.
SALTS_OWN_CONFIG = "_schedule.conf"
# On Windows and macOS, Salt spawns its processes instead of forking them.
SPAWNED = "multiprocessing.spawn"
# With those, Python starts one more process, to clean up after them.
RESOURCE_TRACKER = "multiprocessing.resource_tracker"
# The name of the keepalive parent's child, and the end of that child's title.
KEEPALIVE_CHILD, MAIN_TITLE = "MinionKeepAlive", "MinionProcessManager"
