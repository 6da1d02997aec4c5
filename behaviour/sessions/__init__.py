"""The rules for sessions, as plain functions on a table with a row per session.

`copies` gives each session one ID, `conflicts` holds back those that contradict each other, `order`
and `schedule` say when each was, and `inclusion` says which are analysed. The commands
(`behaviour.readers.sessions`) and a study (`flows.stages.sessions`) both call these.
"""
