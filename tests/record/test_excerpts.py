"""A bundle for one customer."""

import hashlib
import itertools
import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pytest

from rintaw_sampler import InputError, Key, commit, deliveries, detect, released_rows, select, verify, write_bundle
from rintaw_sampler.cli.main import main
from rintaw_sampler.demo import customers
from rintaw_sampler.proof.commitment import key_digest
from rintaw_sampler.proof.excerpt import Excerpt
from rintaw_sampler.record.folder import Record
from rintaw_sampler.record.statements import Listing, Statement, latest_statement

from ..format.test_stored_records import RECORDS, lodged

ORDER = ["Birchwood", "Acme", "Cedarline", "Acme"]  # Acme has two deliveries, with a gap between them in the log.


@pytest.fixture(scope="module")
def case(key, tmp_path_factory):
    folder = tmp_path_factory.mktemp("excerpts")
    marking = {"key": key, "record": folder / "record", "seed": 0}
    select(customers(500, 9), release="february", recipient="Dovetail", **marking)
    copies = [select(customers(500, i), release="march", recipient=name, **marking) for i, name in enumerate(ORDER)]
    commitment = commit(key, folder / "record", release="march")
    leak = copies[1][:150]
    result = write_bundle(leak, key, folder / "record", folder / "bundle")
    return SimpleNamespace(
        record=folder / "record",
        bundle=folder / "bundle",
        copies=copies,
        leak=leak,
        commitment=commitment,
        result=result,
    )


def contents(folder):
    return b"".join(str(path).encode() + path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_a_bundle_has_all_of_one_recipient_and_nothing_of_the_others_or_of_the_parent_key(key, case):
    verification = verify(case.bundle, case.commitment, table=case.leak)
    assert verification
    assert (verification.recipients, verification.detection.release) == (("Acme",), "march")
    assert verification.detection.p_value == case.result.p_value
    assert "one of 2 releases" in verification.unchecked[0]
    assert released_rows(case.bundle / "record").index.tolist() == ["Acme"] * 500
    assert Key.load(case.bundle / "release.key") == key.derive("march")

    march = Record(case.record).of_release("march")
    other_files = [part.path.stem for part in march.parts if part.facts.recipient != "Acme"]
    secrets = ["Birchwood", "Cedarline", "Dovetail", "february", key._secret.hex(), key.fingerprint, *other_files]
    held = contents(case.bundle)
    assert [secret for secret in secrets if secret.encode() in held] == []
    page = (case.bundle / "report.html").read_text()
    assert all(fact in page for fact in ("<bdi>march", "into 3 sets", "whole set of <bdi>Acme", "one of 2 releases"))


def test_the_choice_of_the_release_and_of_the_recipient_is_paid_for(key, case):
    unpaid = detect(case.leak, key.derive("march"), record=case.bundle / "record")
    one_of_three = 1 / (1 / 4 + 1 + 1 / 4 + 1 / 9) / 3
    without_pairs = 0.99
    assert case.result.p_value == pytest.approx(2 * unpaid.p_value / one_of_three / without_pairs, rel=1e-6, abs=0)


def statement_of(names, salt="0"):
    listings = [Listing.of(name, {f"parts/{i:032}.parquet": salt * 64}) for i, name in enumerate(names)]
    return Statement.of("0" * 64, "0" * 64, listings)


def test_the_shares_of_all_the_choices_of_recipients_add_up_to_one():
    names = ["a", "b", 'c"\n', "é\ud800", None]
    choices = [some for size in range(len(names) + 1) for some in itertools.combinations(names, size)]
    excerpts = [Excerpt.of(statement_of(names), some) for some in choices]
    assert [len(each.paths) for each in excerpts] == list(map(len, choices))
    assert sum(each.share for each in excerpts) == pytest.approx(1)


def test_no_hash_follows_from_the_names_and_from_what_the_auditor_is_shown():
    """Both records have the same names, key and listing of Acme. Only the nonce in another's part differs."""
    acme, other = statement_of(["Acme", "Birch"]).listings[0], statement_of(["Acme", "Birch"], salt="1").listings
    first = statement_of(["Acme", "Birch"])
    second = Statement.of("0" * 64, "0" * 64, [acme, *(each for each in other if each.recipient != acme.recipient)])
    paths = [each.name_tree().path(acme.recipient) for each in (first, second)]
    assert set(first.listing_digests) & set(second.listing_digests) == {acme.digest}
    assert len({*paths[0], *paths[1]}) == 2 * len(paths[0])


def test_a_recipients_parts_cannot_be_split_between_two_listings(key, case, tmp_path, monkeypatch):
    """The owner files each of Acme's deliveries apart. Only one of them can have Acme's place in the tree."""
    record = shutil.copytree(Record(case.record).of_release("march").path, tmp_path / "record")
    opened, honest = Record(record), latest_statement(record)
    halves = []
    for delivery in opened.deliveries[1::2]:
        names = [f"parts/{delivery.entries[0].part}", delivery.note.relative_to(record).as_posix()]
        halves.append(Listing.of("Acme", {name: honest.files[name] for name in names}))
    split = Statement.of(key_digest(key.derive("march")), honest.files["record.json"], halves)
    split.save(record)
    verdicts = []
    for number, half in enumerate(halves):
        excerpt = Excerpt(replace(split, listings=(half,)), {half.digest: split.name_tree().path("Acme")})
        monkeypatch.setattr(Excerpt, "of", lambda *_, excerpt=excerpt: excerpt)
        bundle = tmp_path / str(number)
        write_bundle(case.copies[1 + 2 * number], key, record, bundle, recipient="Acme", commitment=split.commitment)
        verdicts.append(verify(bundle, split.commitment).faults)
    assert sorted(verdicts) == [
        (),
        ("The bundle does not show that it holds all that was committed to for its recipients.",),
    ]


def test_a_part_under_another_recipients_name_is_a_fault(key, case, tmp_path):
    record = shutil.copytree(Record(case.record).of_release("march").path, tmp_path / "record")
    honest = latest_statement(record)
    [acme] = [each for each in honest.listings if each.recipient == "Acme"]
    renamed = Statement.of(key_digest(key.derive("march")), honest.files["record.json"], [Listing.of("X", acme.files)])
    renamed.save(record)
    write_bundle(case.leak, key, record, tmp_path / "bundle", recipient="X", commitment=renamed.commitment)
    assert "does not show that it holds all" in str(verify(tmp_path / "bundle", renamed.commitment))


def shorten_listing(record, *, own_up=False):
    [listing] = (record / "commitments" / "recipients").iterdir()
    listing.write_bytes(text := b"".join(listing.read_bytes().splitlines(keepends=True)[:-1]))
    if own_up:
        digest = hashlib.sha256(text).hexdigest()
        (record / "excerpt.json").write_text((record / "excerpt.json").read_text().replace(listing.stem, digest))
        listing.rename(listing.with_stem(digest))


def change_paths(record, change):
    paths = json.loads((record / "excerpt.json").read_text())
    (record / "excerpt.json").write_text(json.dumps({name: change(path) for name, path in paths.items()}, indent=1))


@pytest.mark.parametrize(
    ("tamper", "fault"),
    [
        (lambda record: min((record / "parts").iterdir()).unlink(), "is missing or has changed"),
        (lambda record: shutil.rmtree(max((record / "deliveries").iterdir())), "is missing or has changed"),
        (shorten_listing, "does not show that it holds all"),
        (lambda record: shorten_listing(record, own_up=True), "is missing or has changed"),
        (lambda record: change_paths(record, lambda path: path[::-1]), "does not show that it holds all"),
        (lambda record: change_paths(record, lambda path: path[1:]), "does not show that it holds all"),
        (lambda record: change_paths(record, lambda path: [7] * len(path)), "does not show that it holds all"),
        (lambda record: change_paths(record, lambda path: None), "does not show that it holds all"),
        (lambda record: (record / "excerpt.json").unlink(), "does not show that it holds all"),
        (lambda record: (record / "excerpt.json").write_bytes(b"\xff["), "does not show that it holds all"),
        (lambda record: (record / "excerpt.json").write_text("{}"), "no hash covers"),
    ],
)
def test_an_excerpt_that_was_tampered_with_fails(case, tmp_path, tamper, fault):
    tamper(shutil.copytree(case.bundle, tmp_path / "bundle") / "record")
    assert fault in verify(tmp_path / "bundle", case.commitment).faults[0]


def test_a_mixed_leak_has_both_recipients_unless_one_is_chosen(key, case, tmp_path):
    mixed = pd.concat(case.copies[:2])
    write_bundle(mixed, key, case.record, tmp_path / "both", commitment=case.commitment)
    assert verify(tmp_path / "both", case.commitment).recipients == ("Acme", "Birchwood")
    write_bundle(mixed, key, case.record, tmp_path / "one", release="march", recipient="Birchwood")
    assert verify(tmp_path / "one", case.commitment)
    assert b"Acme" not in contents(tmp_path / "one")


def test_an_innocent_table_exposes_nobody(key, case, tmp_path):
    innocent = customers(300, 77)
    assert "No bundle was written" in write_bundle(innocent, key, case.record, tmp_path / "bundle").advice
    assert not list(tmp_path.iterdir())
    assert "no recipient's rows" in write_bundle(innocent, key, case.record, tmp_path / "b", release="march").advice
    assert not any(name.encode() in contents(tmp_path / "b") for name in ORDER)
    assert verify(tmp_path / "b", case.commitment).faults == ("The test does not find the mark.",)


def test_slips_are_refused(key, case, tmp_path):
    for options, message in [
        ({"release": "february"}, "'february' has no commitment"),
        ({"release": "march", "recipient": "Dovetail"}, "no committed rows for 'Dovetail'"),
        ({"commitment": "0" * 64}, "has no commitment 000"),
    ]:
        with pytest.raises(InputError, match=message):
            write_bundle(case.leak, key, case.record, tmp_path / "bundle", **options)
    with pytest.raises(InputError, match="excerpt"):
        write_bundle(case.leak, key, case.bundle / "record", tmp_path / "bundle")
    with pytest.raises(InputError, match="excerpt"):
        select(customers(500), key.derive("march"), record=case.bundle / "record")


def test_a_derived_key_that_has_releases_of_its_own_stays_out(key, tmp_path):
    own, record = key.derive("product"), tmp_path / "record"
    leak = select(customers(500), own, record=record, seed=0)
    commit(own, record)
    select(customers(500, 1), own, record=record, release="march", seed=0)
    assert write_bundle(leak, own, record, tmp_path / "bundle")
    assert not (tmp_path / "bundle" / "release.key").exists()


def test_the_owners_record_misses_a_lost_listing(case, tmp_path):
    record = shutil.copytree(case.record, tmp_path / "record")
    min(record.glob("releases/*/commitments/recipients/*")).unlink()
    with pytest.raises(InputError, match="is missing"):
        deliveries(record)


def test_an_old_commitment_stands_until_it_is_renewed(tmp_path):
    old = RECORDS / "rows" / "bundle"
    key, record = Key.load(old / "release.key"), shutil.copytree(old / "record", tmp_path / "record")
    [leak] = (old / "suspect").iterdir()
    assert commit(key, record) == lodged("rows")
    assert "all the recipients" in write_bundle(leak, key, record, tmp_path / "whole").advice
    assert verify(tmp_path / "whole", lodged("rows"))

    renewed = commit(key, record, renew=True)
    [match] = write_bundle(leak, key, record, tmp_path / "part").recipients
    assert verify(tmp_path / "part", renewed).recipients == (match.recipient,)
    assert set(released_rows(tmp_path / "part" / "record").index) == {match.recipient}


def test_on_the_command_line(key, case, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    key.save("key")
    case.leak.to_csv("leak.csv", index=False)
    given = ["detect", "leak.csv", "--key", "key", "--record", str(case.record)]
    assert main([*given, "--recipient", "Acme"]) == 2
    assert main([*given, "--bundle", "bundle", "--release", "march", "--release", "february"]) == 2
    assert main([*given, "--bundle", "bundle", "--release", "march", "--recipient", "Acme"]) == 0
    assert main(["verify", "bundle", "--commitment", case.commitment]) == 0
    assert "all that was committed to for 'Acme'" in capsys.readouterr().out
