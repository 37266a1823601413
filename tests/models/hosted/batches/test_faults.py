"""Lines, jobs and routes that fail."""

from collections import Counter

import pytest

from calibrant import CalibrantError
from calibrant._models.hosted.batches import rounds
from tests.batching import assert_as_direct, once, scored_on, sizes, varied
from tests.judging import judge_at, judgments, number_of
from tests.loopback import Body, Fault, Reset
from tests.loopback_batches import Cut, Expired, Missing, Unanswered

OPENAI_FULL = "Enqueued token limit reached for judge in organization org-1. Limit: 2,000 enqueued tokens."
AZURE_FULL = (
    "The number of enqueued tokens has surpassed the configured limit of 2K for the deployment 'ours'."
)


def test_lines_without_a_reply_are_sent_again_and_no_others(server):
    first = dict(enumerate([Missing(), Expired(), Fault(500), Fault(429), Body({"choices": []})]))
    server.answer = lambda call: first.pop(number_of(call), None) or varied(call)
    server.ends_as = "expired"
    run = scored_on(server, 7)
    assert sizes(server) == [7, 5] and run.to_dict()["calls"] == 7
    assert_as_direct(run, server, 7)


def test_a_cancelled_job_stops_the_run_and_its_replies_are_kept(server):
    server.answer = lambda call: Missing() if number_of(call) else varied(call)
    server.ends_as = "cancelled"
    with pytest.raises(CalibrantError, match="cancelled the batch job batch_2, with 2 of its 3 calls"):
        scored_on(server)
    assert sizes(server) == [3]
    server.answer, server.ends_as = varied, "completed"
    assert_as_direct(scored_on(server), server)
    assert sizes(server) == [3, 2]


def test_a_job_that_fails_on_the_providers_side_is_sent_again(server):
    server.invalid = lambda job: job is server.jobs[0] and ("server_error", "Please try again.")
    assert scored_on(server).to_dict()["calls"] == 3 and sizes(server) == [3, 3]


def test_a_lost_create_is_found_on_a_later_page_of_azures_list(server):
    scored_on(server, 1, model="azure/ours")
    server.trouble = once("create", Unanswered())
    assert scored_on(server, model="azure/ours").to_dict()["calls"] == 2
    assert sizes(server) == [1, 2] and server.routes.count("list") == 2


def test_a_line_is_sent_three_times_at_most_and_once_where_it_is_rejected(server):
    faults = [Expired(), Fault(400, "Bad."), Fault(400, "Filtered.", code="content_filter")]
    server.answer = lambda call: dict(enumerate(faults)).get(number_of(call)) or varied(call)
    run = scored_on(server, 4)
    assert sizes(server) == [4, 1, 1]
    assert [one.error for one in judgments(run)] == [
        "no reply after repeated attempts: The window ended first",
        "the provider rejected the request: Bad",
        "blocked by the provider's content filter: Filtered",
        None,
    ]


def test_stray_and_repeated_lines_are_passed_over(server):
    def spoil(route):
        if route == "download":
            output = server.jobs[0].ending["output_file_id"]
            server.files[output] = b'oops\n[]\n\n{"custom_id": "other"}\n' + server.files[output] * 2

    server.trouble = spoil
    run = scored_on(server)
    assert sizes(server) == [3] and run.to_dict()["calls"] == 3
    assert_as_direct(run, server)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (Fault(429, "You exceeded your current quota.", code="insufficient_quota"), "has no quota left"),
        (Fault(400, "Unsupported parameter: 'seed'."), "refuses the parameter `seed`"),
    ],
)
def test_a_fault_of_the_whole_run_stops_it_once_the_replies_are_kept(server, fault, words):
    server.answer = lambda call: fault if number_of(call) == 2 else varied(call)
    with pytest.raises(CalibrantError, match=words):
        scored_on(server, params={"seed": 1})
    server.answer = varied
    scored_on(server, params={"seed": 1})
    assert sizes(server) == [3, 1]


def test_a_job_that_fails_validation_stops_the_run_with_the_providers_words(server):
    def with_nulls(batch):  # as in Azure's own examples
        return {**batch, "endpoint": None, "request_counts": {"total": 3, "completed": None, "failed": None}}

    server.as_given = with_nulls
    server.invalid = lambda job: ("invalid_request", "The deployment's SKU is not globalbatch.")
    with pytest.raises(CalibrantError, match=r"turned down the batch job batch_2: .*not globalbatch"):
        scored_on(server, model="azure/ours")
    assert sizes(server) == [3] and not server.files
    server.invalid = lambda job: None
    assert scored_on(server, model="azure/ours").to_dict()["calls"] == 3


def test_past_the_enqueued_token_limit_smaller_jobs_go_in_turn(server):
    server.invalid = lambda job: job.tokens > 2000 and ("token_limit_exceeded", OPENAI_FULL)
    run = scored_on(server, 12)
    ran = [job for job in server.jobs if job.status == "completed"]
    assert Counter(server.sent).keys() == {line["custom_id"] for job in ran for line in job.lines}
    assert sum(len(job.lines) for job in ran) == 12
    assert len(ran) > 1
    assert_as_direct(run, server, 12)


def test_azure_names_its_token_limit_in_a_list_of_errors(server):
    errors = {"object": "list", "data": [{"code": "token_limit_exceeded", "message": AZURE_FULL}]}
    refusals = [Body({"errors": errors}, status=400)]
    server.trouble = lambda route: refusals.pop() if route == "create" and refusals else None
    run = scored_on(server, 12, model="azure/ours")
    assert len(sizes(server)) > 1 and sum(sizes(server)) == run.to_dict()["calls"] == 12


def test_a_queue_that_stays_full_ends_the_run(server, monkeypatch):
    monkeypatch.setattr(rounds, "_MOST_WITH_A_FULL_QUEUE", 2)
    full = Fault(400, AZURE_FULL, code="token_limit_exceeded")
    server.trouble = lambda route: full if route == "create" else None
    with pytest.raises(CalibrantError, match="stays full: The number of enqueued"):
        scored_on(server, 1, model="azure/ours")
    assert not server.files


@pytest.mark.parametrize(
    ("name", "route", "trouble"),
    [
        ("openai/judge", "upload", Fault(500)),
        ("azure/ours", "create", Reset()),
        ("openai/judge", "create", Fault(502)),
        ("azure/ours", "create", Fault(429)),
        ("openai/judge", "retrieve", Reset()),
        ("openai/judge", "download", Cut()),
        ("azure/ours", "download", Cut()),
        ("azure/ours", "delete", Fault(500)),
    ],
    ids=lambda part: part if isinstance(part, str) else type(part).__name__,
)
def test_a_passing_fault_on_any_route_sends_nothing_twice(server, name, route, trouble):
    server.trouble = once(route, trouble)
    run = scored_on(server, model=name)
    assert sizes(server) == [3] and run.to_dict()["calls"] == 3
    assert server.routes.count("create") == server.routes.count("upload") - (route == "upload")


def test_a_job_that_cannot_be_looked_up_holds_back_no_other(server, monkeypatch):
    monkeypatch.setattr(rounds, "_MOST_FAILED_POLLS", 2)
    retrieve = server.retrieve
    server.retrieve = lambda request: Fault(503) if request.id == server.jobs[0].id else retrieve(request)
    with pytest.raises(CalibrantError, match="The job is kept"):
        scored_on(server, judges=[judge_at(server, model=name) for name in ("openai/a", "openai/b")])
    assert [bool(job.ending) for job in server.jobs] == [False, True]


def test_an_output_that_is_named_late_is_waited_for(server):
    def late(batch):
        return {**batch, "output_file_id": None} if server.routes.count("retrieve") < 3 else batch

    server.as_given = late
    assert scored_on(server).to_dict()["calls"] == 3 and sizes(server) == [3]


def test_an_output_that_the_provider_has_deleted_is_asked_for_again(server):
    server.trouble = once("download", Fault(404, "No such File object."))
    assert scored_on(server).to_dict()["calls"] == 3 and sizes(server) == [3, 3]


@pytest.mark.parametrize(("status", "tries"), [(404, 1), (503, 4)])
def test_an_endpoint_that_takes_no_files_is_named(server, status, tries):
    server.trouble = lambda route: Fault(status, "Not here.")
    with pytest.raises(CalibrantError, match=r"openai/judge could not take a batch file: .*Not here"):
        scored_on(server)
    assert server.routes == ["upload"] * tries
