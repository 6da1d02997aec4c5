"""The session fields that all ABET II exports share, under their various names."""

from collections.abc import Mapping

from behaviour.readers.values import find_name

ANIMAL = ("Animal ID", "Subject ID", "Animal", "Subject")
# Only the first is written the same way on every computer.
STARTED = ("Schedule_Start_Time", "Schedule run date", "Date/Time")
PROGRAM = ("Schedule name", "Schedule")


def session_fields(header: Mapping[str, str]) -> tuple[str, str, str]:
    """The animal, the start as written, and the schedule; "" for any that is not there."""

    def first(names: tuple[str, ...]) -> str:
        keys = (find_name(header, name) for name in names)
        return next((header[key] for key in keys if key and header[key]), "")

    return first(ANIMAL), first(STARTED), first(PROGRAM)
