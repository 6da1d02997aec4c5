"""From the files in raw/ to the sessions that are analysed, their trials and their measures."""
