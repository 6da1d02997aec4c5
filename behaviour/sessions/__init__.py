"""The rules for sessions, as plain functions on a table with a row per session.

`copies` gives each session one ID, `decisions` finds those that people decided on, `conflicts`
holds back those that contradict each other, and `replacing` finds the exports that would mend them.
`order` and `schedule` say when each was, `inclusion` which are analysed, and `attendance` which are
lacking. The commands (`behaviour.readers.sessions`) and a study (`flows.stages.sessions`) both call
these.
"""
