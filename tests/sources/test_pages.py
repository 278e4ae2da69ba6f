import json
from urllib.parse import parse_qsl, urlsplit

import pytest
import requests

from airflow_provider_etlsql.errors import EtlSqlError
from airflow_provider_etlsql.sources.api.options import PageOptions
from airflow_provider_etlsql.sources.api.web import files_at_url
from airflow_provider_etlsql.sources.options import FileOptions

IDS = [1, 2, 3, 4, 5]


def answer(ids, headers=None, **envelope):
    return 200, headers or {}, json.dumps({"data": [{"id": n} for n in ids], **envelope}).encode()


def api(function):
    """It gets the request's parameters, from the query string and the body."""
    return [lambda request: function(dict(parse_qsl(urlsplit(request.path).query)) | json.loads(request.body or "{}"))]


@pytest.fixture
def ids(web):
    def read(answers, query="", **options):
        web.routes["/a"] = answers
        session = requests.Session()
        session.headers["X-Key"] = "secret"
        reading = FileOptions(file_format="json", record_path="data")
        with files_at_url(f"{web.url}/a{query}", session, 5, PageOptions(**options), reading) as files:
            return [record["id"] for file in files for record in records_of(file)]

    def records_of(file):
        with file.local() as path:
            return json.loads(path.read_bytes()).get("data", [])

    return read


def from_(start):
    start = int(start)
    return IDS[start : start + 2], start + 2 if start + 2 < len(IDS) else None


def linked(make):
    def respond(given):
        some, following = from_(given.get("at") or 0)
        return make(some, following)

    return api(respond)


WAYS = {
    "Link": (linked(lambda some, at: answer(some, at and {"Link": f'<?at={at}>; rel="next"'})), {}),
    "an odd Link": (
        linked(
            lambda some, at: answer(
                some, at and {"Link": f'<?x>; rel=prev, <?at={at}&f=a;b>; title="a=b, c"; REL="Next last"'}
            )
        ),
        {},
    ),
    "done": (
        linked(lambda some, at: answer(some, done=not at, to=f"?at={at}")),
        {"next_link_path": "to", "more_path": "done"},
    ),
    "a list as a cursor": (
        api(lambda given: answer((page := from_(given["at"][0]))[0], c=page[1] and [page[1], 1.5])),
        {"cursor_path": "c", "cursor_parameter": "at", "http_body": {"at": [0]}},
    ),
    "a header": (
        linked(lambda some, at: answer(some, {"X-Next": at and f"/a?at={at}"})),
        {"next_link_header": "x-next"},
    ),
    "OData": (
        linked(lambda some, at: answer(some, **{"@odata.nextLink": f"a?at={at}"} if at else {})),
        {"next_link_path": "@odata.nextLink"},
    ),
    "a list of links": (
        linked(lambda some, at: answer(some, links=[{"rel": "next", "href": f"a?at={at}"}] if at else [])),
        {"next_link_path": "links.next.href"},
    ),
    "a cursor": (linked(lambda some, at: answer(some, m={"c": at})), {"cursor_path": "m.c", "cursor_parameter": "at"}),
    "a cursor by POST": (
        linked(lambda some, at: answer(some, {"C": at})),
        {"cursor_header": "C", "cursor_parameter": "at", "http_body": {"at": None}},
    ),
    "a cursor that stays": (
        api(lambda given: answer(IDS[(at := int(given.get("at", 0))) : at + 2], c=min(at + 2, 5))),
        {"cursor_path": "c", "cursor_parameter": "at"},
    ),
    "the last id": (
        linked(lambda some, at: answer(some, more=bool(at))),
        {"cursor_field": "id", "cursor_parameter": "at", "more_path": "more"},
    ),
    "an offset": (linked(lambda some, _: answer(some)), {"offset_parameter": "at"}),
    "a nested offset": (
        api(lambda given: answer(from_(given["v"]["at"])[0], n=5)),
        {"offset_parameter": "v.at", "http_body": '{"v": {"at": 0}}', "total_path": "n"},
    ),
    "pages from 0": (
        api(lambda given: answer(from_(2 * int(given["p"]))[0])),
        {"page_parameter": "p", "first_page": 0},
    ),
    "pages from 1, then {}": (
        api(lambda given: answer(some) if (some := from_(2 * int(given["p"]) - 2)[0]) else b"{}"),
        {"page_parameter": "p", "first_page": 1},
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_every_page_is_read(ids, way):
    answers, options = WAYS[way]
    assert ids(answers, max_pages=3 + (way == "a cursor that stays"), **options) == IDS


NEXT = {"next_link_path": "next"}


@pytest.mark.parametrize(
    ("answers", "options", "message"),
    [
        ([answer([1], at=1), answer([1], at=2)], {"offset_parameter": "skip"}, "page 2 repeats the records"),
        ([answer([1], next="a?2"), answer([2], next="a")], NEXT, "leads back"),
        (WAYS["Link"][0], {"max_pages": 2}, "more than 2 pages"),
        (WAYS["an offset"][0], {"offset_parameter": "at", "max_pages": 2}, "more than 2 pages"),
        ([answer([1], meta={"next_cursor": "x"})], {}, "only the first page, by its 'meta.next_cursor'"),
        ([answer([1], next="a?2")], {"next_link_path": "nxt"}, "only the first page"),
        ([answer([1], total=2)], {}, "only the first page"),
        ([answer([1], {"X-Total-Pages": 2})], {}, "only the first page"),
        ([answer([1], n=2)], {"total_path": "n"}, "states 2 records, but its pages have 1"),
        ([answer([1], n=3, next="a?2"), answer([3], n=2)], {"total_path": "n", **NEXT}, "total changed"),
        ([answer([1], more=True, next=None)], {"more_path": "more", **NEXT}, "gives no way"),
        ([answer([1], next="a?2"), b'{"message": "slow down"}'], NEXT, "page 2 has nothing at record_path"),
        ([answer([1], next="a?2"), b"{}"], NEXT, "page 2 is an empty object"),
        ([answer([1], next="a?2"), answer([], success=False)], NEXT, "reports an error"),
        ([answer([1], next="a?2"), answer([], meta={"Errors": ["busy"]})], NEXT, "reports an error"),
        ([answer([1], next="a?2"), answer([], has_more=True)], NEXT, "gives no way"),
        ([answer([1], after_id=7)], {"cursor_path": "afterId", "cursor_parameter": "c"}, "Did you mean 'after_id'"),
        ([answer([1], isLast=False)], {}, "only the first page"),
        ([answer([1], {"Content-Range": "0-0/9"})], {}, "only the first page"),
        ([answer([1], {"X-Pagination": '{"totalPages": 2}'})], {}, "only the first page"),
        ([answer([1], errors=["partly"])], {}, "reports an error"),
        ([answer([1], next="a?2"), (404, {}, b"")], NEXT, "HTTP 404"),
        ([answer([1], next={"href": "a"})], NEXT, "is not text"),
        ([answer([1])], {"page_parameter": "p"}, "first_page"),
        ([answer([1])], {"cursor_path": "c"}, "cursor_parameter goes with"),
    ],
)
def test_pages_that_may_not_be_all_are_an_error(ids, answers, options, message):
    with pytest.raises(EtlSqlError, match=message) as error:
        ids(list(answers), "?key=hidden" * ("back" not in message), **options)
    assert "hidden" not in str(error.value)


def test_a_single_page_can_be_asked_for(ids):
    assert ids([answer([1], total=9, next="a?2")], single_page=True) == [1]
    assert ids([answer([1], total=1, next=None)]) == [1]


def test_a_busy_page_is_asked_for_again_after_retry_after(ids, monkeypatch):
    monkeypatch.setattr("time.sleep", (waits := []).append)
    assert ids([answer([1], next="a?2"), (429, {"Retry-After": 7}, b""), answer([2])], **NEXT) == [1, 2]
    assert 7 in waits


def test_another_host_gets_no_credentials_and_no_body(ids, web, new_web):
    other, bodies = new_web(), []
    other.routes["/b"] = [lambda request: bodies.append(request.body) or answer([2], next=f"{web.url}/a?3")]
    assert ids([answer([1], next=f"{other.url}/b"), answer([3])], "?k=1", http_body={"token": "t"}, **NEXT) == [1, 2, 3]
    [(path, headers)] = other.requests
    assert (path, "X-Key" in headers, bodies) == ("/b", False, [b""])
    assert [headers["X-Key"] for _, headers in web.requests] == ["secret"] * 2


def test_lines_of_json_follow_a_link_too(web):
    web.routes["/a.jsonl"] = [(200, {"Link": "<?2>; rel=next"}, b'{"id": 1}\n'), b'{"id": 2}\n']
    with files_at_url(f"{web.url}/a.jsonl", requests.Session(), 5, PageOptions(), FileOptions()) as files:
        assert [FileOptions().format_of(file.name) for file in files] == ["jsonl"] * 2


def test_a_path_through_a_list(web):
    def read(**options):
        orders = [[{"l": [{"id": 1}, {"id": 2}]}], [{"l": []}], [{"l": [{"id": 3}]}], []]
        web.routes["/a"] = [json.dumps({"o": each}).encode() for each in orders]
        reading = FileOptions(file_format="json", record_path="o.l")
        with files_at_url(f"{web.url}/a", requests.Session(), 5, PageOptions(**options), reading) as files:
            return len(files)

    assert read(page_parameter="p", first_page=1) == 4
    with pytest.raises(EtlSqlError, match="the offset may count that list's items"):
        read(offset_parameter="at")


def test_a_csv_file_with_a_next_page_is_refused(web):
    web.routes["/a.csv"] = [(200, {"Link": "<?2>; rel=next"}, b"id\n1\n")]
    with (
        pytest.raises(EtlSqlError, match="link to a next page"),
        files_at_url(f"{web.url}/a.csv", requests.Session(), 5, PageOptions(), FileOptions()),
    ):
        pass
