from calibrant._results.signature import judgment_changes


def is_of_judge(record, signature):  # type: ignore[no-untyped-def]  # BRIDGE: AppliedRecord.is_of
    return not judgment_changes(record.signature.judgment, signature.judgment)
