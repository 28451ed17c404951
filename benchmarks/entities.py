"""Related tables and sequences: detection, distortion, false positives, speed, and SDV's HMA and PAR.

python -m benchmarks.entities --data FOLDER [--parts detection distortion ...]
"""

import copy
import time
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd

from rintaw_sampler import TooLittleVariety, WatermarkedSampler, detect, select
from rintaw_sampler.audit.entity_edits import EDITS, cut, halved, renumbered
from rintaw_sampler.audit.entity_statistics import squared_ratios
from rintaw_sampler.marking.config import MarkConfig
from rintaw_sampler.marking.marker import Marker
from rintaw_sampler.marking.select import choose_among
from rintaw_sampler.tables.batch import Batch
from rintaw_sampler.tables.entities import Schema, read_entities

from .common import fresh_key, fresh_seed, parser, show
from .entity_data import RELATIONSHIPS, coarse_sequences, deal, fitted_hma, fitted_par, load


def kept_of(candidates, schema, key, random):
    """The positions of the marked half, whether or not the check would let it out."""
    return choose_among(Marker(key, MarkConfig(schema=schema, seed=fresh_seed(random))), Batch(candidates))[1]


def summary(results):
    scores = [result.z for result in results]
    return f"{sum(map(bool, results))} of {len(results)}", float(np.mean(scores)), min(scores)


def all_edits(entities, schema, random):
    entities = read_entities(halved(entities, random), schema)
    return cut(read_entities(renumbered(entities, random), schema), random)


def detection(args, random):
    for name in RELATIONSHIPS:
        entities, schema, results = (
            load(args.data / "relational", name),
            Schema.of(None, RELATIONSHIPS[name]),
            defaultdict(list),
        )
        for _ in range(args.trials):
            key, candidates, few = fresh_key(random), deal(entities, 2000, random), deal(entities, 400, random)
            marked = candidates.take(kept_of(candidates, schema, key, random))
            suspects = {"the whole set": marked.frames}
            suspects |= {f"{table} alone": rows for table, rows in marked.frames.items() if len(rows) >= 500}
            suspects |= {edit: apply(marked, random) for edit, apply in EDITS.items()}
            suspects["renumbered, halved and cut"] = all_edits(marked, schema, random)
            suspects["200 entities"] = few.take(kept_of(few, schema, key, random)).frames
            for description, suspect in suspects.items():
                results[description].append(detect(suspect, key))
        yield from ((name, description, *summary(each)) for description, each in results.items())


def sequences(args, random):
    for stay in (0.5, 0.9):
        results, schema = defaultdict(list), Schema.of("patient_id")
        for _ in range(max(1, args.trials // 5)):
            key, candidates = fresh_key(random), read_entities(coarse_sequences(4000, random, stay=stay), schema)
            marked = candidates.take(kept_of(candidates, schema, key, random))
            results["unedited"].append(detect(marked.frames, key, entity="patient_id"))
            results["renumbered, halved and cut"].append(
                detect(all_edits(marked, schema, random), key, entity="patient_id")
            )
            results["without entity="].append(detect(marked.frames, key))
        yield from ((stay, description, *summary(each)) for description, each in results.items())


def error_ratios(draws, schema, random):
    squares = [squared_ratios(each, kept_of(each, schema, fresh_key(random), random)) for each in draws]
    return "; ".join(f"{family} {ratio:.2f}" for family, ratio in (pd.DataFrame(squares).mean() ** 0.5).items())


def distortion(args, random):
    def ratios(name, count, draw, schema, trials):
        return name, count, error_ratios((draw() for _ in range(trials)), schema, random)

    for name in RELATIONSHIPS:
        entities, schema = load(args.data / "relational", name), Schema.of(None, RELATIONSHIPS[name])
        for count in (1000, min(10_000, len(entities) // 2)):
            yield ratios(name, count, lambda e=entities, n=count: deal(e, 2 * n, random), schema, args.trials)
    schema = Schema.of("patient_id")
    yield ratios("coarse", 2000, lambda: read_entities(coarse_sequences(4000, random, 30), schema), schema, args.trials)


def false_positives(args, random):
    for name in ("baseball", "copies"):
        entities, p_values = load(args.data / "relational", "baseball" if name == "baseball" else "cdnow"), []
        for _ in range(10 * args.trials):
            tables = deal(entities, 100, random).frames
            tables = tables if name == "baseball" else dict.fromkeys("abcd", tables["purchases"])
            p_values.append(detect(tables, fresh_key(random)).p_value)
        yield name, len(p_values), *(int((np.array(p_values) <= alpha).sum()) for alpha in (0.1, 0.01))


def scale(args, random):
    for rows in (100_000, 1_000_000, 10_000_000):
        parents = pd.DataFrame({"id": np.arange(rows // 10), "age": random.integers(18, 90, rows // 10)})
        children = pd.DataFrame(
            {
                "parent_id": random.integers(len(parents), size=rows),
                "day": random.integers(1000, size=rows),
                "amount": random.lognormal(3, 1, rows).round(2),
                "kind": random.integers(8, size=rows),
            }
        )
        start = time.process_time()
        select({"a": parents, "b": children}, fresh_key(random), relationships=[("a", "id", "b", "parent_id")])
        yield f"{rows:,}", (seconds := time.process_time() - start), 1e6 * seconds / rows


def timed(job):
    start = time.process_time()
    return job(), time.process_time() - start


def sdv(args, random):
    from sdv.evaluation import run_diagnostic

    entities, count = load(args.data / "relational", "baseball"), args.sdv_entities
    for name, (model, training), sample in (
        ("HMA", fitted_hma(deal(entities, 50, random).frames), lambda model: model.sample(count, "players")),
        ("PAR", fitted_par(deal(entities, 200, random).frames["batting"]), lambda model: model.sample_sequences(count)),
    ):
        key = fresh_key(random)
        plain, plain_time = timed(lambda model=model, sample=sample: sample(copy.deepcopy(model)))
        try:
            marked, marked_time = timed(lambda m=model, s=sample, k=key: s(WatermarkedSampler(copy.deepcopy(m), k)))
        except TooLittleVariety:
            yield name, count, "refused", "", "", "", ""
            continue
        schema = Schema.of(None, model.get_metadata()) if name == "HMA" else Schema.of("players_id")
        candidates = read_entities(plain, schema)
        result = detect(marked, key)
        yield (
            name,
            count,
            "; ".join([f"{result.z:.1f}", *(f"{table} {part.z:.1f}" for table, part in result.tables.items())]),
            marked_time / plain_time,
            " and ".join(
                f"{run_diagnostic(training, each, model.get_metadata(), verbose=False).get_score():.4f}"
                for each in (marked, plain)
            ),
            sum(map(len, marked.values())) / sum(map(len, plain.values())),
            error_ratios([candidates] * args.trials, schema, random),
        )


PARTS = {
    detection: ("data", "suspect", "found", "mean z", "least z"),
    sequences: ("chance that the label stays", "suspect", "found", "mean z", "least z"),
    distortion: ("data", "entities", "error ÷ plain"),
    false_positives: ("tables", "trials", "p ≤ 0.1", "p ≤ 0.01"),
    scale: ("child rows", "CPU seconds", "µs a row"),
    sdv: (
        "model",
        "entities",
        "z",
        "marked ÷ plain time",
        "diagnostic, marked and plain",
        "rows ÷ plain",
        "error ÷ plain, keeping half of the plain sample",
    ),
}

if __name__ == "__main__":
    arguments = parser(__doc__, trials=20)
    arguments.add_argument("--parts", nargs="+", choices=[part.__name__ for part in PARTS])
    arguments.add_argument("--sdv-entities", type=int, default=1000)
    options = arguments.parse_args()
    warnings.simplefilter("ignore")
    for part, header in PARTS.items():
        if part.__name__ in (options.parts or [part.__name__]):
            show(header, part(options, np.random.default_rng(options.seed)))
