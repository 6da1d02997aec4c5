"""Value learning: the Pavlovian task, and the task of free and forced choices."""
