"""Check the installed torch: `pytest --pyargs pytest_roundtrip.conformance`."""
