"""A lab's Slurm, as tests use it."""

import re

from tests.lab.errors import wait_for


class Slurm:
    """The cluster as its users see it, from the controller."""

    def __init__(self, head):
        self.head = head

    def node(self, node):
        """Its state, and the reason for it."""
        return tuple(self.head.out(f"sinfo --noheader --nodes={node.name} --format='%T|%E'").split("|"))

    def await_node(self, node, state, reason="none"):
        wait_for(lambda: self.node(node) == (state, reason), f"{node.name} to be {state} ({reason})", pause=0.5)

    def submit(self, node, script, options=""):
        return self.head.out(
            f"sbatch --parsable --no-requeue {options} --nodelist={node.name} --output=/var/tmp/job-%j",
            f"#!/bin/sh\n{script}\n",
        )

    def job(self, job):
        return re.search(r"JobState=(\w+)", self.head.out(f"scontrol show job {job}"))[1]

    def await_job(self, job, state):
        wait_for(lambda: self.job(job) == state, f"job {job} to be {state}", pause=0.5)

    def occupy(self, node, options=""):
        """Start a job that runs until `finish`."""
        node.out("rm -f /run/finish && mkfifo /run/finish")
        job = self.submit(node, "cat /run/finish", options)
        self.await_job(job, "RUNNING")
        return job

    def finish(self, node, job):
        node.out("timeout 60 sh -c 'echo > /run/finish'")
        self.await_job(job, "COMPLETED")

    def gres(self, node):
        """Its entries of Gres, sorted and without their sockets."""
        shown = self.head.out(f"sinfo --noheader --nodes={node.name} --format=%G")
        return sorted(re.sub(r"\(S:[^)]*\)", "", shown).split(","))

    def files(self, node):
        """The bytes of each of Slurm's files on a node."""
        return node.out("find /etc/slurm -type f -exec md5sum {} + | sort")
