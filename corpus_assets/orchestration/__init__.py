"""All that knows Dagster: the assets and their checks, the jobs, the sensors and the schedule."""
