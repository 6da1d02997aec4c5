"""The old name of `LiveSessions`, until app.py and site.py have switched."""

from flows.web.live_sessions import LiveSessions


class Desk(LiveSessions):
    standing = LiveSessions.snapshot
