"""What the tests that change this scenario's nodes share."""

OLD, NEW = "580.105.08", "580.178.04"


def verified(run):
    assert run.rc == 0 and set(run.states.values()) == {"verified"}, run.out
