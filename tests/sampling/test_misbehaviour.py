"""Generators that do not simply return what they were asked for."""

import errno
import json
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.parse import quote, unquote
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

from rintaw_sampler import GeneratorError, Layered, WatermarkedSampler, detect
from rintaw_sampler.sampling import retrying
from rintaw_sampler.tables.containers import as_frame

from .generators import Toy, table


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(retrying, "FIRST_PAUSE", 0)


def limited(total):
    """A generator with only so many rows to give."""
    model = Toy(lambda n, source: table(min(n, total - model.drawn), source))
    return model


@pytest.mark.parametrize(
    "size",
    [lambda n: min(n, 170), lambda n: int(0.3 * n), lambda n: (n // 500 + 1) * 500, lambda n: 30_000],
    ids=["capped", "filtered", "whole batches", "fixed"],
)
def test_short_long_and_sorted_replies_give_a_fair_marked_table(key, size):
    model = Toy(lambda n, source: table(size(n), source).sort_values("score"))
    rows = WatermarkedSampler(model, key, batch_size=3000).sample(3000)
    assert rows["score"].nunique() == 3000
    assert rows["score"].mean() == pytest.approx(0.5, abs=0.03)
    assert detect(rows[:500], key).detected


def test_the_surplus_of_a_long_reply_serves_its_own_call_alone(key):
    model = Toy(lambda n, source: table(13_000, source))
    sampler = WatermarkedSampler(model, key, batch_size=1000)
    assert sampler.sample(6000)["score"].is_unique
    assert len(model.asked) == 1
    assert sampler.sample(10)["score"].isin(model.given[1]["score"]).all()


REUSED = {
    "array": lambda buffer: buffer,
    "tensor": torch.from_numpy,
    "frame": lambda buffer: pd.DataFrame(buffer, copy=False),
    "named frame": lambda buffer: {"table": pd.DataFrame(buffer, copy=False)},
    "labelled": lambda buffer: (buffer, buffer[:, 0]),
    "list of rows": list,
    "arrow": lambda buffer: pa.table(dict(zip("abcd", buffer.T, strict=True))),
    "arrow in pandas": lambda buffer: REUSED["arrow"](buffer).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda buffer: pl.from_arrow(REUSED["arrow"](buffer)),
}


@pytest.mark.parametrize("wrap", REUSED.values(), ids=REUSED)
def test_a_reused_buffer_does_not_repeat_rows(key, wrap):
    columns, source = np.empty((4, 500)), np.random.default_rng(0)
    rows = WatermarkedSampler(lambda n: wrap(source.random(out=columns).T), key, batch_size=500).sample(1000)
    source.random(out=columns)
    assert len(as_frame(rows).drop_duplicates()) == 1000
    assert detect(rows, key).detected


def test_reused_records_do_not_repeat_rows(key):
    records, source = [{} for _ in range(500)], np.random.default_rng(0)

    def model(n):
        for record in records:
            record.update(zip("abcd", source.random(4), strict=True))
        return records

    assert len({record["a"] for record in WatermarkedSampler(model, key).sample(1000)}) == 1000


def test_dtypes_and_column_order_may_change_between_batches(key):
    def reply(n, source):
        rows = table(n, source)
        if len(model.asked) % 2:
            return rows.astype({"plan": "category"})
        rows = rows.assign(age=rows["age"].mask(rows["score"] < 0.05), plan=pd.Categorical(["new"] * n))
        return rows.iloc[:, ::-1]

    model = Toy(reply)
    rows = WatermarkedSampler(model, key, batch_size=500).sample(1500)
    assert list(rows.columns) == list(model.given[0].columns)
    assert set(rows["plan"].cat.categories) == {"free", "team", "firm", "new"}
    assert detect(rows, key).detected


@pytest.mark.parametrize("total", [0, 6, 150])
def test_a_generator_that_runs_dry_is_reported(key, total):
    model = limited(total)
    with pytest.raises(GeneratorError, match="ran dry"):
        WatermarkedSampler(model, key).sample(100)
    assert len(model.asked) < 10


def test_an_exhausted_iterator_counts_as_dry(key):
    pages = iter([Toy().sample(100)])
    with pytest.raises(GeneratorError, match="ran dry"):
        list(WatermarkedSampler(lambda n: next(pages), key).iter_batches(100))


def test_a_small_generator_gives_half_of_what_it_has(key):
    sampler = WatermarkedSampler(limited(800), key)
    rows = pd.concat([sampler.sample(100), sampler.sample(300)])
    assert detect(rows, key).detected
    with pytest.raises(GeneratorError, match="ran dry"):
        sampler.sample(1)


@pytest.mark.parametrize(
    "model",
    [
        lambda n: np.random.default_rng(0).normal(size=(n, 4)),
        lambda n: torch.rand(n, 4, generator=torch.Generator().manual_seed(0)),
        lambda n: table(6, np.random.default_rng(0)).to_dict("records"),
    ],
)
def test_a_replayed_batch_is_reported(key, model):
    with pytest.raises(GeneratorError, match="replayed"):
        WatermarkedSampler(model, key, batch_size=700).sample(1000)


def test_a_replay_is_noticed_across_calls(key):
    sampler = WatermarkedSampler(lambda n: np.random.default_rng(0).normal(size=(n, 4)), key)
    sampler.sample(1000)
    with pytest.raises(GeneratorError, match="replayed"):
        sampler.sample(1200)


def test_a_caller_may_reseed_the_global_generator(key):
    sampler = WatermarkedSampler(lambda n: torch.rand(n, 4), key)
    samples = []
    for _ in range(2):
        torch.manual_seed(0)
        samples.append(sampler.sample(1000))
    assert torch.equal(*samples)
    assert detect(samples[1], key).detected


def test_chance_repeats_are_not_called_a_replay(key):
    def reply(n, source):
        rows = source.integers(0, 30, (n, 4)) * (source.random((n, 1)) < 0.8)
        return rows[np.argsort(rows.sum(1))]

    strong = Layered(distortion=float("inf"))
    for batch_size in (2, 400):
        assert len(WatermarkedSampler(Toy(reply), key, method=strong, batch_size=batch_size).sample(500)) == 500


@pytest.mark.parametrize("container", [lambda rows: rows, lambda rows: rows.to_dict("records"), pd.DataFrame.to_numpy])
@pytest.mark.parametrize("change", [lambda rows: rows.drop(columns="age"), lambda rows: rows.assign(extra=1)])
def test_changed_columns_are_reported(key, container, change):
    model = Toy(lambda n, source: container(change(table(n, source)) if model.given else table(n, source)))
    with pytest.raises(GeneratorError, match="columns changed"):
        WatermarkedSampler(model, key, batch_size=600).sample(1000)


def test_records_may_leave_out_missing_values(key):
    def reply(n, source):
        records = table(min(n, source.choice([3, 200])), source).to_dict("records")
        return [record | ({"note": "rare"} if record["score"] < 0.01 else {}) for record in records]

    assert detect(WatermarkedSampler(Toy(reply), key).sample(1000), key).detected


def test_a_changed_container_is_reported(key):
    model = Toy(lambda n, source: table(n, source).to_numpy() if model.given else table(n, source))
    with pytest.raises(GeneratorError, match="DataFrame and then a ndarray"):
        WatermarkedSampler(model, key, batch_size=600).sample(1000)


@pytest.mark.parametrize("reply", [None, "rows", 3, np.zeros((9, 2, 2, 2)), {"a": pd.DataFrame(), "b": pd.DataFrame()}])
def test_a_reply_that_is_no_table_is_reported(key, reply):
    with pytest.raises(GeneratorError, match="cannot be marked"):
        WatermarkedSampler(lambda n: reply, key).sample(5)


@pytest.mark.parametrize("failure", [RuntimeError("boom"), KeyboardInterrupt()])
def test_rows_drawn_before_a_failure_are_used_by_the_next_call(key, failure):
    def reply(n, source):
        if len(model.asked) == 7:
            raise failure
        return table(n, source)

    model = Toy(reply)
    sampler = WatermarkedSampler(model, key, batch_size=1000)
    with pytest.raises(type(failure)) as caught:
        sampler.sample(6000)
    assert "cover 3,000 rows" in caught.value.__notes__[0]
    model.token = "renewed"
    rows = sampler.sample(6000)
    assert model.drawn == 12_000
    assert rows["score"].nunique() == 6000
    assert detect(rows, key).detected


def failing_once(at):
    def reply(n, source):
        if len(model.asked) == at:
            raise RuntimeError("boom")
        return table(n, source)

    return (model := Toy(reply))


def test_batches_can_be_the_retry_of_a_failed_call(key):
    sampler = WatermarkedSampler(model := failing_once(7), key, batch_size=1000)
    with pytest.raises(RuntimeError):
        sampler.sample(6000)
    rows = pd.concat(sampler.iter_batches(6000))
    assert (rows["score"].nunique(), len(rows), model.drawn) == (6000, 6000, 12_000)


def test_rows_of_a_failed_call_outlive_one_retry_only(key):
    sampler = WatermarkedSampler(model := failing_once(3), key, batch_size=1000)
    with pytest.raises(RuntimeError):
        sampler.sample(6000)
    sampler.sample(10)
    assert sampler.sample(10)["score"].isin(model.given[-1]["score"]).all()
    assert model.drawn == 2020


def test_rows_paid_for_can_be_collected_from_a_dead_generator(key):
    model = limited(7000)
    sampler = WatermarkedSampler(model, key, batch_size=1000)
    with pytest.raises(GeneratorError) as caught:
        sampler.sample(6000)
    assert "cover 3,500 rows" in caught.value.__notes__[0]
    model.asked.clear()
    assert detect(sampler.sample(3500), key).detected
    assert model.asked == []


@pytest.mark.parametrize("error", [MemoryError(), torch.OutOfMemoryError(), RuntimeError("CUDA error: out of memory")])
def test_the_batch_shrinks_when_memory_runs_out(key, error):
    def reply(n, source):
        if n > 700:
            raise error
        return table(n, source)

    model = Toy(reply)
    assert detect(WatermarkedSampler(model, key).sample(5000), key).detected
    assert model.drawn == 10_000
    assert sum(n > 700 for n in model.asked) == 4


def test_memory_that_fits_no_row_ends_in_the_models_error(key):
    def model(n):
        raise MemoryError

    with pytest.raises(MemoryError):
        WatermarkedSampler(model, key).sample(5000)


@pytest.fixture
def service():
    """A local server that caps rows, replies short, fails every fourth request, and has a path that it refuses."""
    model, requests = Toy(), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            if self.path.startswith("/private"):
                return self.send_error(401)
            if self.path.startswith("/wait") and len(requests) == 1:
                self.send_response(429)
                self.send_header("Retry-After", unquote(self.path.split("/")[2]))
                return self.end_headers()
            if self.path.startswith("/down") or len(requests) % 4 == 0:
                return self.send_error(503)
            count = min(int(self.path.rpartition("=")[2]), 300)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(model.sample(count - count // 10).to_json(orient="records").encode())

        def log_message(self, *args):
            pass

    def client(path):
        opener = build_opener(ProxyHandler({}))
        return lambda n: json.load(opener.open(f"http://127.0.0.1:{server.server_port}/{path}?n={n}", timeout=30))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield client, model, requests
        server.shutdown()


def test_an_unreliable_http_service_gives_marked_records(key, service):
    client, model, _ = service
    records = WatermarkedSampler(client("rows"), key, batch_size=1000).sample(2000)
    assert [type(records), type(records[0]), len(records)] == [list, dict, 2000]
    assert model.drawn == 4000
    assert detect(records, key).detected


@pytest.mark.parametrize(("path", "tries"), [("private", 1), ("down", 5)])
def test_only_errors_that_may_pass_are_retried(key, service, path, tries):
    client, _, requests = service
    with pytest.raises(HTTPError):
        WatermarkedSampler(client(path), key).sample(10)
    assert len(requests) == tries


@pytest.mark.parametrize(("header", "pauses"), [("7", [7]), (formatdate(1030, usegmt=True), [30]), ("soon", [0])])
def test_the_pause_that_a_server_asks_for_is_kept(key, service, monkeypatch, header, pauses):
    client, _, _ = service
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    monkeypatch.setattr(retrying, "time", SimpleNamespace(time=lambda: 1000))
    assert len(WatermarkedSampler(client(f"wait/{quote(header)}/"), key).sample(4)) == 4
    assert slept == pauses


def test_a_server_that_asks_for_a_long_pause_is_not_asked_again(key, service):
    client, _, requests = service
    with pytest.raises(HTTPError, match="429"):
        WatermarkedSampler(client("wait/3600/"), key).sample(4)
    assert len(requests) == 1


@pytest.mark.parametrize(
    ("error", "tries"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), 1),
        (OSError(errno.EROFS, "Read-only file system"), 1),
        (OSError("cannot open the weights"), 1),
        (OSError(errno.EHOSTUNREACH, "No route to host"), 5),
        (ConnectionResetError(), 5),
        (TimeoutError(), 5),
    ],
)
def test_only_a_network_error_is_retried(key, error, tries):
    def reply(n, source):
        raise error

    with pytest.raises(type(error)):
        WatermarkedSampler(model := Toy(reply), key).sample(10)
    assert len(model.asked) == tries
