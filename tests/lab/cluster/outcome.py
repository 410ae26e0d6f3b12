"""What becomes of a pod on its node."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Outcome:
    exit_code: int | None = None  # None: it keeps running.
    log: str = ""
    waiting: str | None = None  # The reason why its containers do not run, such as CrashLoopBackOff.
    message: str = ""  # Goes into the container's status and into a Warning event.


RUNNING = Outcome()


def initializing(message):
    """An init container that waits for something else."""
    return Outcome(waiting="PodInitializing", message=message, log=message + "\n")


def crashing(log):
    return Outcome(waiting="CrashLoopBackOff", message="Back-off restarting failed container", log=log + "\n")


def cannot_pull(image, why=""):
    return Outcome(waiting="ImagePullBackOff", message=f'Back-off pulling image "{image}"' + (why and f": {why}"))
