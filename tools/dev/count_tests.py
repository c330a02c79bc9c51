"""Prints why each test in JUnit XML files failed or was skipped, and then "N passed, N failed".

Fails if a test failed or none passed. In CI a skipped test has failed.
"""
import os
import sys
from collections import Counter
from xml.etree import ElementTree

LINES_OF_A_FAILURE = 40


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    if case.get("result") == "skipped" or case.find("skipped") is not None:
        return "failed" if os.environ.get("CI") else "skipped"
    return "passed"


def print_reason(case: ElementTree.Element) -> None:
    print(f"{outcome(case).capitalize()}: {case.get('classname')}.{case.get('name')}")
    reason = "".join(case.itertext()).strip() or "".join(part.get("message", "") for part in case)
    for line in reason.splitlines()[:LINES_OF_A_FAILURE]:
        print(f"  {line}")


def main(paths: list[str]) -> None:
    cases = [case for path in paths for case in ElementTree.parse(path).iter("testcase")]
    for case in cases:
        if outcome(case) != "passed":
            print_reason(case)
    counts = Counter(map(outcome, cases))
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    print(f"{counts['passed']} passed, {counts['failed']} failed{skipped}")
    sys.exit(0 if counts["passed"] and not counts["failed"] else 1)


if __name__ == "__main__":
    main(sys.argv[1:])
