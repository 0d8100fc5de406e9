import gc

from hypothesis import settings

gc.set_threshold(100_000)  # collect seldom, as the command does

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
