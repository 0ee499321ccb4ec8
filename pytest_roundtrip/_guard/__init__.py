"""Keep a crash or a hang from ending the test run."""
