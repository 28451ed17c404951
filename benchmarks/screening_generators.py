"""More generators for the shipped model's corpus. Each takes a real table, a number of rows and a random generator."""

from collections.abc import Callable, Iterable
from unittest import mock

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata
from sklearn.cluster import KMeans
from sklearn.metrics import mutual_info_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from torch import Tensor, nn

from rintaw_sampler.screening.generators import is_categorical, normal_scores

# The smallest leaf, as in R's synthpop.
LEAF = 5
FOREST_ROWS = 1000
FOREST_TREES = 8
FLOW_WIDTH = 128
FLOW_STEPS = 600
FLOW_SOLVER_STEPS = 25
LANGUAGE_WIDTH = 64
LANGUAGE_STEPS = 400


def trees(real: pd.DataFrame, rows: int, random: np.random.Generator) -> pd.DataFrame:
    """Sequential trees: each column is drawn from the real values in the leaf that the earlier columns lead to."""
    codes = _codes(real)
    donors = [random.integers(len(real), size=rows)]
    for position in range(1, real.shape[1]):
        column = real.iloc[:, position]
        if is_categorical(column):
            tree, target = DecisionTreeClassifier(min_samples_leaf=LEAF, random_state=0), codes[:, position]
        else:
            numbers = _numbers(column)
            tree = DecisionTreeRegressor(min_samples_leaf=LEAF, random_state=0)
            target = ((numbers - numbers.min()) / numbers.std()).fillna(-1)
        leaves = tree.fit(codes[:, :position], target).apply(codes[:, :position])
        reached = tree.apply(codes[np.transpose(donors), np.arange(position)])
        donors.append(_from_group(leaves, reached, random))
    return _donated(real, donors)


def reordered(real: pd.DataFrame, rows: int, random: np.random.Generator) -> pd.DataFrame:
    """Sequential trees that visit the columns in a random order."""
    return trees(real.iloc[:, random.permutation(real.shape[1])], rows, random)[real.columns]


def matching(real: pd.DataFrame, rows: int, random: np.random.Generator) -> pd.DataFrame:
    """Predictive mean matching, as in R's mice: each value comes from a real row with a close linear prediction."""
    scores = _rank_scores(real, random)
    donors = [random.integers(len(real), size=rows)]
    for position in range(1, real.shape[1]):
        slopes = np.linalg.lstsq(scores[:, :position], scores[:, position], rcond=None)[0]
        predicted = scores[:, :position] @ slopes
        order = np.argsort(predicted)
        places = np.searchsorted(predicted[order], scores[np.transpose(donors), np.arange(position)] @ slopes)
        donors.append(order[(places + random.integers(-LEAF, LEAF, rows)).clip(0, len(real) - 1)])
    return _donated(real, donors)


def ranks(real: pd.DataFrame, rows: int, random: np.random.Generator) -> pd.DataFrame:
    """A Gaussian copula whose columns take the real values, by rank."""
    scores = _rank_scores(real, random)
    drawn = random.multivariate_normal(np.zeros(real.shape[1]), np.corrcoef(scores.T), rows, method="eigh")
    places = (ndtr(drawn) * len(real)).astype(int).clip(max=len(real) - 1)
    return _donated(real, np.take_along_axis(scores.argsort(0), places, 0).T)


def noise(real: pd.DataFrame, rows: int, random: np.random.Generator) -> pd.DataFrame:
    """A smoothed bootstrap: real rows with noise on their numbers, and some categories taken from other rows."""
    made, size = real.sample(rows, replace=True, random_state=random, ignore_index=True), random.uniform(0.03, 0.3)
    is_clipped = random.random() < 0.5
    for name, column in real.items():
        if is_categorical(column):
            others = column.sample(rows, replace=True, random_state=random, ignore_index=True)
            made[name] = made[name].mask(random.random(rows) < size / 2, others)
        else:
            blurred = made[name] + pd.Series(random.normal(0, size, rows)) * column.std()
            made[name] = blurred.clip(column.min(), column.max()) if is_clipped else blurred
    return made


def network(real: pd.DataFrame, rows: int, random: np.random.Generator) -> pd.DataFrame:
    """A Bayesian network as in PrivBayes, with no privacy noise: numbers are binned, and drawn evenly within a bin."""
    bins, numbers = random.integers(10, 50), [name for name in real if not is_categorical(real[name])]
    codes = _codes(real.assign(**{name: pd.cut(_numbers(real[name]), bins, labels=False) for name in numbers})) + 1
    donors = [random.integers(len(real), size=rows)]
    for position in range(1, real.shape[1]):
        parent = np.argmax([mutual_info_score(codes[:, position], earlier) for earlier in codes.T[:position]])
        donors.append(_from_group(codes[:, parent], codes[donors[parent], parent], random))
    made = _donated(real, donors)
    for name in numbers:
        low, width = _numbers(real[name]).min(), np.ptp(_numbers(real[name]).dropna()) / bins
        places = (_numbers(real[name]).iloc[donors[real.columns.get_loc(name)]].to_numpy() - low) // width
        made[name] = _like(real[name], pd.Series(low + width * (places.clip(max=bins - 1) + random.random(rows))))
    return made


def clusters(real: pd.DataFrame, rows: int, random: np.random.Generator) -> pd.DataFrame:
    """Clusters of rows, in each of which the numbers are normal, within their range, and categories are independent."""
    scores = _rank_scores(real, random)
    groups = KMeans(random.integers(2, 25), n_init=1, max_iter=5, random_state=0).fit_predict(scores)
    drawn, shared = random.choice(groups, rows), random.normal(size=(rows, real.shape[1]))
    made = _donated(real, [_from_group(groups, drawn, random) for _ in real])
    within = pd.DataFrame(scores) - pd.DataFrame(scores).groupby(groups).transform("mean")
    shared = shared @ np.linalg.cholesky(within.corr() + 1e-6 * np.eye(real.shape[1])).T
    for (name, column), normal in zip(real.items(), shared.T, strict=True):
        if not is_categorical(column):
            numbers = _numbers(column)
            mean, spread = numbers.groupby(groups).agg(["mean", "std"]).loc[drawn].to_numpy().T
            values = pd.Series(mean + spread * normal).clip(numbers.min(), numbers.max())
            made[name] = _like(column, values.mask(made[name].isna()))
    return made


def _from_group(groups: np.ndarray, wanted: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each wanted group, one of its rows."""
    order = np.argsort(groups, kind="stable")
    return order[random.integers(*(np.searchsorted(groups[order], wanted, side) for side in ("left", "right")))]


def _rank_scores(real: pd.DataFrame, random: np.random.Generator) -> np.ndarray:
    """[rows, columns] of normal scores, with ties settled at random."""
    codes = _codes(real)
    return ndtri(rankdata(codes + random.random(codes.shape), axis=0) / (len(real) + 1))


def _codes(real: pd.DataFrame) -> np.ndarray:
    return np.column_stack([pd.factorize(column, sort=True)[0] for _, column in real.items()])


def _donated(real: pd.DataFrame, donors: Iterable[np.ndarray]) -> pd.DataFrame:
    """The table whose every column holds the values of its own list of real rows."""
    return pd.DataFrame({name: real[name].array[donor] for name, donor in zip(real, donors, strict=True)})


def forest(real: pd.DataFrame, rows: int, random: np.random.Generator, *, quick: bool = True) -> pd.DataFrame:
    """arfpy's adversarial random forest. It takes no missing numbers, so those get a column that flags them.

    Unless it is `quick`, it is fitted to all the rows, with arfpy's own defaults.
    """
    from arfpy.arf import arf

    real, columns = real.head(FOREST_ROWS) if quick else real, {}
    for position, (_, column) in enumerate(real.items()):
        if is_categorical(column):
            columns[f"value {position}"] = pd.Categorical(pd.factorize(column, use_na_sentinel=False)[0])
            continue
        numbers = _numbers(column)
        # Without a little noise, a leaf of equal numbers has no spread, which arfpy cannot sample.
        columns[f"value {position}"] = (
            numbers.fillna(numbers.median()) + random.normal(0, 1e-9, len(real)) * numbers.std()
        )
        if numbers.hasnans:
            columns[f"missing {position}"] = pd.Categorical(numbers.isna())
    np.random.seed(random.integers(2**32))
    with mock.patch.object(np, "in1d", np.isin, create=True):  # arfpy calls it, and NumPy 2.4 has removed it.
        model = arf(
            pd.DataFrame(columns), verbose=False, **({"num_trees": FOREST_TREES, "max_iters": 1} if quick else {})
        )
    model.forde()
    drawn, made = model.forge(rows), {}
    for position, (name, column) in enumerate(real.items()):
        values = drawn[f"value {position}"]
        if is_categorical(column):
            made[name] = pd.factorize(column, use_na_sentinel=False)[1][values.astype(int)]
        else:
            missing = np.asarray(drawn.get(f"missing {position}", np.zeros(rows)), bool)
            made[name] = _like(column, values.astype(float).mask(missing))
    return pd.DataFrame(made)


def flow(real: pd.DataFrame, rows: int, random: np.random.Generator) -> pd.DataFrame:
    """Flow matching: a network learns the straight way from noise to rows, in the space that TabDDPM works in."""
    encoded, decode = normal_scores(real)
    points = torch.from_numpy(encoded).float()
    torch.manual_seed(random.integers(2**32))
    width = points.shape[1]
    hidden = nn.Linear(width + 1, FLOW_WIDTH), nn.SiLU(), nn.Linear(FLOW_WIDTH, FLOW_WIDTH), nn.SiLU()
    network = nn.Sequential(*hidden, nn.Linear(FLOW_WIDTH, 2 * width))

    def velocity(places: Tensor, times: Tensor) -> Tensor:
        shift, scale = network(torch.cat([places, 4 * times - 2], 1)).chunk(2, 1)
        return shift + scale * places

    def loss() -> Tensor:
        ends, starts, times = points[torch.randint(len(points), (256,))], torch.randn(256, width), torch.rand(256, 1)
        return (velocity(starts.lerp(ends, times), times) - (ends - starts)).square().mean()

    _descend(network, loss, FLOW_STEPS)
    with torch.no_grad():
        places, step = torch.randn(rows, width), 1 / FLOW_SOLVER_STEPS
        for times in torch.arange(0, 1, step)[:, None, None].expand(-1, rows, 1):
            places += step * velocity(places + step / 2 * velocity(places, times), times + step / 2)
    return decode(places.nan_to_num().double().numpy())  # A few paths run off to infinity.


def language(real: pd.DataFrame, rows: int, random: np.random.Generator) -> pd.DataFrame:
    """A tiny language model, which writes a row one token at a time: a digit, a sign, or a category's word.

    Each token is predicted from embeddings of all those before it in the row.
    """
    parts, readers = zip(*(_tokens(column) for _, column in real.items()), strict=True)
    coded = [pd.factorize(place) for part in parts for place in part.T]
    tokens = torch.from_numpy(np.column_stack([codes for codes, _ in coded]))
    sizes = torch.tensor([len(words) for _, words in coded])
    starts, places = sizes.cumsum(0) - sizes, torch.arange(len(sizes)).repeat_interleave(sizes)
    torch.manual_seed(random.integers(2**32))
    embedding, mix = nn.Embedding(len(places), LANGUAGE_WIDTH), nn.Linear(LANGUAGE_WIDTH, LANGUAGE_WIDTH)
    head, position = nn.Linear(LANGUAGE_WIDTH, len(places)), nn.Embedding(len(sizes), LANGUAGE_WIDTH)
    nn.init.normal_(embedding.weight, std=0.1)

    def logits(written: Tensor) -> Tensor:
        """[rows, words of all places]: each word's logit, given the tokens before its place."""
        vectors = nn.functional.pad(embedding(written + starts), (0, 0, 1, -1))
        hidden = (mix(vectors.cumsum(1).tanh()) + 3 * vectors + 0.3 * position.weight).relu()
        scores = torch.einsum("rpw,pvw->rpv", hidden, head.weight[words]) + head.bias[words]
        return scores.masked_fill(~is_word, -torch.inf)

    is_word = torch.arange(int(sizes.max())) < sizes[:, None]
    words = (starts[:, None] + torch.arange(int(sizes.max()))) * is_word

    def loss() -> Tensor:
        batch = tokens[torch.randint(len(tokens), (48,))]
        return nn.functional.cross_entropy(logits(batch).flatten(0, 1), batch.flatten())

    _descend(nn.ModuleList([embedding, mix, head, position]), loss, LANGUAGE_STEPS)
    spelled, last, context = [], torch.zeros(rows, LANGUAGE_WIDTH), torch.zeros(rows, LANGUAGE_WIDTH)
    with torch.no_grad():
        for place, (_, vocabulary) in enumerate(coded):
            hidden = (mix(context.tanh()) + 3 * last + 0.3 * position.weight[place]).relu()
            drawn = torch.multinomial(head(hidden)[:, places == place].softmax(1), 1)[:, 0]
            last = embedding(drawn + starts[place])
            context += last
            spelled.append(vocabulary[drawn.numpy()])
    cells = np.split(np.column_stack(spelled), np.cumsum([part.shape[1] for part in parts])[:-1], axis=1)
    return pd.DataFrame({name: read(part) for name, read, part in zip(real, readers, cells, strict=True)})


def _tokens(column: pd.Series) -> tuple[np.ndarray, Callable[[np.ndarray], object]]:
    """A column as [rows, places] of text, and the function that reads such text back."""
    if is_categorical(column):
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        return codes.astype(str)[:, None], lambda part: levels[part[:, 0].astype(int)]
    numbers = _numbers(column)
    known = numbers.dropna()
    decimals = next((d for d in range(6) if np.allclose(known.round(d), known, rtol=1e-7, atol=0)), 6)
    whole = np.rint(numbers.abs().fillna(0) * 10**decimals)
    digits = [list(f"{value:0{len(f'{whole.max():.0f}')}.0f}") for value in whole]
    signs = np.select([numbers.isna(), numbers < 0], ["nan", "-1"], "1")

    def read(part: np.ndarray) -> pd.Series:
        sizes = np.array([float("".join(row)) for row in part[:, 1:]])
        return _like(column, pd.Series(part[:, 0].astype(float) * sizes / 10**decimals))

    return np.column_stack([signs, digits]), read


def _numbers(column: pd.Series) -> pd.Series:
    """Dates become days since the first."""
    return (column - column.min()) / pd.Timedelta(days=1) if column.dtype.kind == "M" else column.astype(float)


def _like(column: pd.Series, numbers: pd.Series) -> pd.Series:
    return column.min() + pd.to_timedelta(numbers, unit="D") if column.dtype.kind == "M" else numbers


def _descend(network: nn.Module, loss: Callable[[], Tensor], steps: int) -> None:
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=steps)
    for _ in range(steps):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
        schedule.step()
