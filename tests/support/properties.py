"""Settings for the property tests: seeded, and quick unless PROPERTY_EXAMPLES asks for more."""

import os

from hypothesis import HealthCheck, settings


def seeded(examples):
    return settings(
        max_examples=int(os.environ.get("PROPERTY_EXAMPLES", examples)),
        derandomize=True,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
