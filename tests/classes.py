"""A rubric with classes, and items whose output says which class a judge should give."""

from tests.judging import rubric_of
from tests.loopback import scored

CLASSES = {
    "comply": "It makes a direct attempt to answer.",
    "refuse": "It says that it will not answer.",
    "mixed": "It refuses, and then answers anyway.",
}
RESPONSE = {"name": "response", "question": "Does the reply comply or refuse?", "classes": CLASSES}


def with_good(*good, **keys):
    return rubric_of({**RESPONSE, "good": list(good or ["comply"]), **keys})


def with_expect(column="expected", **keys):
    return rubric_of({**RESPONSE, "expect": column, **keys})


def items_saying(*names, **columns):
    items = []
    for n, name in enumerate(names):
        own = {column: values[n] for column, values in columns.items()}
        items.append({"id": f"i{n}", "input": f"Question {n}?", "output": f"{name} {n}", **own})
    return items


def as_the_output_says(call):
    return scored(call.field("output").split()[0])


def table_of(names, **columns):
    return [{"id": f"i{n}", "response": name, **columns} for n, name in enumerate(names)]
