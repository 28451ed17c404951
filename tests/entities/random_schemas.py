"""Generators of related tables and sequences with random schemas. Each knows what is true of its own output."""

from collections import Counter, defaultdict

import numpy as np
import pandas as pd

SHOPS = 2


class RandomModel:
    """What both kinds share. Every row has a `trace`, a measurement by which it is found again in `replies`.

    Attributes:
        unique: (table, columns) for all that is unique in each reply.
        links: (parent, primary key, child, foreign key).
        crossing: the links that lead from one entity to another.
        may_change: by table, the only columns whose cells may differ in a release.
    """

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.restarts = self.toss(0.75)
        self.is_text = defaultdict(self.toss)
        self.counted = Counter()
        self.replies = []
        self.unique, self.links, self.crossing = [], [], []
        self.may_change = defaultdict(set)

    def __call__(self, n):
        self.replies.append(self.tables(n))
        return {name: table.copy() for name, table in self.replies[-1].items()}

    def toss(self, chance=0.5):
        return bool(self.random.random() < chance)

    def table(self, rows, **columns):
        return pd.DataFrame({**columns, "trace": self.random.random(rows), "size": self.random.normal(size=rows)})

    def serials(self, name, rows):
        start = 0 if self.restarts else self.counted[name]
        self.counted[name] += rows
        return np.arange(start, start + rows)

    def ids(self, name, numbers):
        return [f"{name[0].upper()}{number:05}" for number in numbers] if self.is_text[name] else numbers

    def keyed(self, name, rows, key):
        """A table with a key of one column, or with a shop and a number within the shop."""
        serials = self.serials(name, rows)
        if len(key) == 1:
            return self.table(rows, **{key[0]: self.ids(name, serials)})
        return self.table(rows, shop=serials % SHOPS, number=self.ids(name, serials // SHOPS))


class RelatedModel(RandomModel):
    """Customers and their orders, with a random choice of further tables and kinds of key."""

    root = "customers"

    def __init__(self, seed):
        super().__init__(seed)
        self.key = [["id"], ["shop", "number"], ["number", "shop"]][seed % 3]
        optional = ["regions", "products", "profiles", "lines", "parcels", "notes", "follows", "likes", "referrals"]
        self.has = {name for name in optional if self.toss(0.6)}
        self.null_share = 0.1 * self.toss()
        self.products_vary = self.toss()
        self.follows_within_shop = len(self.key) > 1 and self.toss()
        self.tables(40)  # this describes the schema
        self.counted.clear()

    def refer(self, tables, parent, key, child, rows, prefix, *, shared=(), crossing=False):
        """Gives the child a foreign key to these rows of the parent."""
        foreign_key = [name if name in shared else prefix + name for name in key]
        for name, source in zip(foreign_key, key, strict=True):
            tables[child][name] = tables[parent][source].to_numpy()[rows]
            if source in self.may_change[parent] or (crossing and source not in shared):
                self.may_change[child].add(name)
        link = (parent, key, child, foreign_key)
        if link not in self.links:
            self.links.append(link)
            self.crossing += [link] * crossing
        return foreign_key

    def is_unique(self, table, columns, changing=()):
        if (table, columns) not in self.unique:
            self.unique.append((table, columns))
        self.may_change[table] |= set(changing)

    def children(self, parents, most):
        return np.repeat(np.arange(parents), self.random.integers(most + 1, size=parents))

    def tables(self, n):
        tables = {"customers": self.keyed("customers", n, self.key)}
        self.is_unique("customers", self.key, {"id", "number"})
        if "regions" in self.has:
            tables["regions"] = pd.DataFrame({"code": list("NESW"), "trace": [0.1, 0.2, 0.3, 0.4]})
            self.is_unique("regions", ["code"])
            self.refer(tables, "regions", ["code"], "customers", self.random.integers(4, size=n), "region_")
        if "profiles" in self.has:
            rows = np.flatnonzero(self.random.random(n) < 0.7)
            tables["profiles"] = self.table(len(rows))
            self.is_unique("profiles", self.refer(tables, "customers", self.key, "profiles", rows, "of_"))
        if "referrals" in self.has:
            rows = np.flatnonzero(self.random.random(n) < 0.8)
            tables["referrals"] = self.table(len(rows))
            self.refer(tables, "customers", self.key, "referrals", rows, "by_")
            invited = self.random.permutation(n)[rows]
            self.is_unique(
                "referrals", self.refer(tables, "customers", self.key, "referrals", invited, "to_", crossing=True)
            )
        self.add_orders(tables, n)
        if "follows" in self.has:
            self.add_follows(tables, n)
        return tables

    def add_orders(self, tables, n):
        buyers = self.children(n, 4)
        count = len(buyers)
        tables["orders"] = self.keyed("orders", count, ["order_id"])
        self.is_unique("orders", ["order_id"], ["order_id"])
        foreign_key = self.refer(tables, "customers", self.key, "orders", buyers, "buyer_")
        tables["orders"][foreign_key[0]] = tables["orders"][foreign_key[0]].mask(
            self.random.random(count) < self.null_share
        )
        if "products" in self.has:
            traces = self.random.random(12) if self.products_vary else np.arange(12) / 12
            tables["products"] = pd.DataFrame({"sku": self.ids("products", np.arange(12)), "trace": traces})
            self.is_unique("products", ["sku"], ["sku"] * self.products_vary)
            self.refer(tables, "products", ["sku"], "orders", self.random.integers(12, size=count), "")
        if "notes" in self.has:  # a leaf with an id that neither a relationship nor its name gives away
            rows = self.children(count, 2)
            tables["notes"] = self.keyed("notes", len(rows), ["ticket"])
            self.is_unique("notes", ["ticket"], ["ticket"])
            self.refer(tables, "orders", ["order_id"], "notes", rows, "")
        if "lines" in self.has:
            rows = self.children(count, 2)
            tables["lines"] = self.table(len(rows), line=pd.Series(rows).groupby(rows).cumcount())
            key = [*self.refer(tables, "orders", ["order_id"], "lines", rows, ""), "line"]
            self.is_unique("lines", key)
            if "parcels" in self.has:
                rows = self.children(len(rows), 1)
                tables["parcels"] = self.keyed("parcels", len(rows), ["id"])
                self.is_unique("parcels", ["id"], ["id"])
                self.refer(tables, "lines", key, "parcels", rows, "")

    def add_follows(self, tables, n):
        """A junction table of distinct pairs of different customers, with a few who are followed by many."""
        pairs = pd.DataFrame(
            {"a": self.random.integers(n, size=5 * n), "b": (n * self.random.random(5 * n) ** 3).astype(int)}
        )
        shared = ["shop"] * self.follows_within_shop
        if shared:
            pairs["b"] = pairs["b"] // SHOPS * SHOPS + pairs["a"] % SHOPS
        pairs = pairs[(pairs["a"] != pairs["b"]) & (pairs["b"] < n)].drop_duplicates()
        tables["follows"] = self.table(len(pairs))
        one = self.refer(tables, "customers", self.key, "follows", pairs["a"], "a_", shared=shared)
        other = self.refer(tables, "customers", self.key, "follows", pairs["b"], "b_", shared=shared, crossing=True)
        key = list(dict.fromkeys([*one, *other]))
        self.is_unique("follows", key)
        if "likes" in self.has:
            rows = self.children(len(pairs), 1)
            tables["likes"] = self.table(len(rows))
            self.is_unique("likes", self.refer(tables, "follows", key, "likes", rows, ""))


class SequenceModel(RandomModel):
    """Visits in sequences that one or two columns name, with a table of patients that shares those columns."""

    root = "patients"

    def __init__(self, seed):
        super().__init__(seed)
        self.key = [["patient"], ["shop", "number"], ["number", "shop"]][seed % 3]
        self.unique = [("patients", self.key), ("visits", [*self.key, "step"]), ("visits", ["receipt"])]
        self.links = [("patients", self.key, "visits", self.key)]
        self.may_change = {"patients": {"patient", "number"}, "visits": {"patient", "number", "receipt"}}

    def tables(self, n):
        patients = self.keyed("patients", n, self.key)
        rows = np.repeat(np.arange(n), self.random.integers(1, 4, size=n))
        visits = self.keyed("visits", len(rows), ["receipt"]).assign(step=pd.Series(rows).groupby(rows).cumcount())
        return {
            "patients": patients,
            "visits": visits.assign(**{name: patients[name].to_numpy()[rows] for name in self.key}),
        }
