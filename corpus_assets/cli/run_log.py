"""Dagster's output as the terminal of `ui` shows it. A run's every event and stack trace are on the run's page."""

import re
from collections.abc import Iterable, Iterator

_RECORD = re.compile(r"\d{4}-\d\d-\d\d (?P<time>\S+) \S+ - (?P<rest>.*)")
_OF_A_RUN = re.compile(r"dagster - (?P<level>[A-Z]+) - \S+ - (?P<run>[0-9a-f]{8})-\S+ - (?:\w+ - )*(?P<message>.*)")
_FAILURE_CLASS = "dagster._core.definitions.events.Failure: "


def shortened(lines: Iterable[str]) -> Iterator[str]:
    """Yield a run's own messages, and how it ended unless it succeeded. Output that is not a run's stays as it is."""
    is_of_run, is_shown = False, True
    for line in lines:
        record = _RECORD.match(line)
        of_run = _OF_A_RUN.match(record["rest"]) if record else None
        if record and of_run:
            news = _news(line, of_run["level"], of_run["message"])
            is_of_run, is_shown = True, bool(news) and " - RUN_CANCELED - " not in line
            if news:
                yield f"{record['time']} Run {of_run['run']}{news}\n"
            continue
        if record or line.startswith("Traceback"):
            is_of_run, is_shown = False, True
        if is_of_run and line.startswith("Stack Trace:"):
            is_shown = False
        if is_shown and (line.strip() or not is_of_run):
            yield line.removeprefix(_FAILURE_CLASS)


def _news(line: str, level: str, message: str) -> str | None:
    if " - RUN_CANCELED - " in line:
        return " was terminated."
    if " - RUN_FAILURE - " in line:
        return " failed."
    if level == "DEBUG" or " - STEP_FAILURE - " in line:  # the run's failure repeats that of its step
        return None
    return f": {message}"
