from behaviour.tasks.registry import by_task

__all__ = ["by_task"]
