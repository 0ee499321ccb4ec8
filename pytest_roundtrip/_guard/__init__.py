"""Keep a crash, a hang or a destructive hook from reaching the test's process."""
