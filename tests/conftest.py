import signal

from hypothesis import HealthCheck, settings

# Seeded, and with no deadline: the first example of a test may have to compile.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and the tests of Ctrl-C would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
