"""Note each failed test in the file that FAILED_TESTS names, since another lane's output may follow and bury it."""

import os
import re


def pytest_runtest_logreport(report):
    if report.failed and os.environ.get("FAILED_TESTS"):
        errors = re.findall(r"(?m)^E +(\S.{0,300})", report.longreprtext)
        with open(os.environ["FAILED_TESTS"], "a") as file:
            print(f"FAILED {report.nodeid}", *errors[:2], *errors[2:][-3:], sep="\n    ", file=file)
