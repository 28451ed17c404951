"""Every kind of release, with the key alone and with the record, gets one verdict through every interface."""

import json
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.entity_data import coarse_sequences
from rintaw_sampler import (
    WatermarkedSampler,
    cluster,
    commit,
    detect,
    detect_model,
    locate,
    scan,
    trace,
    verify,
    write_bundle,
)
from rintaw_sampler.cli.main import main
from rintaw_sampler.demo import customers
from tests.cluster.conftest import ray_folder  # noqa: F401
from tests.entities.shops import LINKS, generator, shop, visits

NAMES = ["Acme", "Initech"]
# Each kind's model, the keywords that it is marked with, and how many entities each recipient gets.
KINDS = {
    "rows": (lambda n, random: customers(n, int(random.integers(2**31))), {}, 500),
    "sequences": (visits, {"entity": "patient_id"}, 400),
    "coarse sequences": (lambda n, random: coarse_sequences(n, random, 20), {"entity": "patient_id"}, 700),
    "related tables": (shop, {"relationships": LINKS}, 500),
}
VERDICTS = {"leak": (True, ["Acme"]), "innocent": (False, [])}


def save(source, folder):
    """Writes each table in two files, as a cluster would. No sequence is cut in two."""
    for name, table in source.items() if isinstance(source, dict) else [(".", source)]:
        (folder / name).mkdir(parents=True)
        halves = table["patient_id"] % 2 if "patient_id" in table else np.arange(len(table)) % 2
        for number, part in table.groupby(halves):
            part.to_parquet(folder / name / f"part-{number}.parquet", index=False)


@pytest.fixture(scope="module", params=KINDS)
def case(request, key, tmp_path_factory):
    model, marking, count = KINDS[request.param]
    folder, key = tmp_path_factory.mktemp("pairings"), key.derive(request.param)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "These sequences are found only")
        copies = [
            WatermarkedSampler(generator(model, seed), key, recipient=name, record=folder / "record", **marking).sample(
                count
            )
            for seed, name in enumerate(NAMES)
        ]
    sources = {"leak": copies[0], "innocent": model(count, np.random.default_rng(9))}
    for name, source in sources.items():
        save(source, folder / name)
    key.save(folder / "key")
    (folder / "names").write_text("\n".join(NAMES))
    commitment = commit(key, folder / "record")
    return SimpleNamespace(key=key, folder=folder, sources=sources, entity=marking.get("entity"), commitment=commitment)


def keywords(case, evidence):
    """With the record, nothing else needs to be said."""
    return {"record": case.folder / "record"} if evidence == "record" else {"recipients": NAMES, "entity": case.entity}


def of_result(result):
    assert not result.lacks_released_rows
    return result.detected, [match.recipient for match in result.recipients]


def by_detect(case, evidence, suspect, capsys):
    result = detect(case.sources[suspect], case.key, **keywords(case, evidence))
    if (evidence, suspect) == ("record", "leak"):
        assert list(result.identical_rows) == ["Acme"]
    return of_result(result)


def by_trace(case, evidence, suspect, capsys):
    names = [match.recipient for match in trace(case.folder / suspect, case.key, **keywords(case, evidence))]
    return bool(names), names


def by_scan(case, evidence, suspect, capsys):
    options = {"records": case.folder / "record"} if evidence == "record" else keywords(case, evidence)
    found = scan(case.folder / suspect, case.key, **options).query("verdict == 'found'")
    return len(found) > 0, sorted(set(found["recipients"].dropna()))


def by_locate(case, evidence, suspect, capsys):
    located = locate(case.sources[suspect], case.key, case.folder / "record")
    assert located["ours"].mean() > 0.9 or not located["ours"].any()
    return bool(located["ours"].any()), sorted(set(located["recipient"].dropna()))


def by_bundle(case, evidence, suspect, capsys):
    bundle = case.folder / f"bundle of {suspect}"
    written = write_bundle(case.sources[suspect], case.key, case.folder / "record", bundle)
    verification = verify(bundle, case.commitment)
    assert bool(verification) == written.detected
    assert of_result(verification.detection) == of_result(written)
    return of_result(written)


def by_command(case, evidence, suspect, capsys):
    options = ["--record", case.folder / "record"] if evidence == "record" else ["--recipients", case.folder / "names"]
    options += ["--entity", case.entity] if case.entity and evidence == "key" else []
    status = main(list(map(str, ["detect", case.folder / suspect, "--key", case.folder / "key", "--json", *options])))
    return status == 0, [match["recipient"] for match in json.loads(capsys.readouterr().out)["recipients"]]


PAIRINGS = [(way, evidence) for way in (by_detect, by_trace, by_scan, by_command) for evidence in ("key", "record")]
PAIRINGS += [(by_locate, "record"), (by_bundle, "record")]


@pytest.mark.parametrize(("interface", "evidence"), PAIRINGS, ids=lambda each: getattr(each, "__name__", each))
def test_one_verdict_and_one_set_of_recipients(case, interface, evidence, capsys):
    assert {suspect: interface(case, evidence, suspect, capsys) for suspect in VERDICTS} == VERDICTS


def test_a_model_that_remembers_its_rows_gives_the_same(case, request):
    for suspect, expected in VERDICTS.items():
        source = case.sources[suspect]
        name, rows = ("customers", source["customers"]) if isinstance(source, dict) else (None, source)
        counts = rows.drop(columns=["id", "patient_id"], errors="ignore").value_counts()

        def times_seen(asked, counts=counts):
            return asked.join(counts, on=counts.index.names)["count"].fillna(0)

        result = detect_model(times_seen, case.key, case.folder / "record", table=name)
        if request.node.callspec.params["case"] == "coarse sequences":  # Their mark is in the steps, and not in a row.
            assert result.verdict == "too few rows"
        else:
            assert of_result(result) == expected


@pytest.mark.slow
@pytest.mark.usefixtures("ray_folder")
@pytest.mark.parametrize("evidence", ["key", "record"])
def test_a_cluster_gives_the_same(case, evidence):
    for suspect, expected in VERDICTS.items():
        result = cluster.detect(case.folder / suspect, case.key, workers=2, **keywords(case, evidence))
        assert of_result(result) == expected
