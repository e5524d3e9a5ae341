"""A check's verdicts as JUnit XML, one test case per requirement."""

from xml.etree import ElementTree

from fairpost.errors import printable
from fairpost.reports.model import ReportData
from fairpost.reports.requirements import verdict_words


def render(report: ReportData) -> str:
    # Too little evidence is an error, not a skip: CI systems show a skip as green.
    tags = {"fail": "failure", "unsure": "error"}
    outcomes = [verdict.outcome for verdict in report.verdicts]
    counts = {
        "tests": len(outcomes),
        "failures": outcomes.count("fail"),
        "errors": outcomes.count("unsure"),
    }
    attributes = {"name": "fairpost check", **{name: str(n) for name, n in counts.items()}}
    root = ElementTree.Element("testsuites", attributes)
    suite = ElementTree.SubElement(root, "testsuite", attributes)
    for verdict in report.verdicts:
        name, words = printable(verdict.requirement.text), printable(verdict_words(verdict))
        case = ElementTree.SubElement(suite, "testcase", classname="fairpost", name=name)
        if verdict.outcome in tags:
            ElementTree.SubElement(case, tags[verdict.outcome], message=words).text = words
        else:
            ElementTree.SubElement(case, "system-out").text = words
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n"
