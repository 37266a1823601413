from calibrant._scoring.record import NotAcceptedError  # noqa  # fmt: skip  # isort: skip  # BRIDGE
from calibrant._results.run import Run  # isort: skip
from calibrant._scoring.record import AppliedRecord  # isort: skip


def under_record(heading, results, record, path):  # type: ignore[no-untyped-def]  # BRIDGE: AppliedRecord.apply
    return AppliedRecord(heading.rubric, path, record).apply(Run(heading, results))
