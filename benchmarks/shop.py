"""A made-up shop with many items to recommend, whose targets' values are known."""

from dataclasses import dataclass

import numpy as np

N_FEATURES, N_TASTES, N_SHELVES = 10, 4, 50


@dataclass
class Shop:
    """A click is likelier for a good item that suits the visitor's tastes, which are the first
    features. The log's policy picks a shelf that roughly suits, then an item by popularity."""

    n_items: int
    skew: float = 1.0  # of the log's policy; at 0 it is uniform

    def __post_init__(self) -> None:
        rng = np.random.default_rng(self.n_items)
        self.shelves = rng.normal(size=(N_SHELVES, N_TASTES)) * 0.35
        self.themes = self.shelves[np.arange(self.n_items) % N_SHELVES]
        self.themes = self.themes + rng.normal(size=self.themes.shape) * 0.25
        self.quality = rng.normal(size=self.n_items) * 0.5
        odds = np.exp(self.skew * (self.quality + rng.normal(size=self.n_items) * 0.5))
        by_shelf = odds.reshape(-1, N_SHELVES).T
        self.shares = by_shelf / by_shelf.sum(axis=1, keepdims=True)  # (shelves, items on each)

    def click_rate(self, features: np.ndarray, items: np.ndarray) -> np.ndarray:
        match = np.einsum("nk,nk->n", features[:, :N_TASTES], self.themes[items])
        return 1 / (
            1 + np.exp(1.5 - match - self.quality[items] - 0.5 * np.sin(2 * features[:, 4]))
        )

    def target(self, features: np.ndarray) -> np.ndarray:
        """The best shelf, and on it the best of five items that a feature picks."""
        shelf = (features[:, :N_TASTES] @ self.shelves.T).argmax(axis=1)
        first = (np.abs(features[:, 5:6]) * 1000).astype(int)
        items = (first + np.arange(5)) % self.shares.shape[1] * N_SHELVES + shelf[:, None]
        match = np.einsum("nk,nik->ni", features[:, :N_TASTES], self.themes[items])
        return items[np.arange(len(items)), (match + self.quality[items]).argmax(axis=1)]

    def value(self) -> float:
        features = np.random.default_rng(0).normal(size=(10**6, N_FEATURES))
        return float(self.click_rate(features, self.target(features)).mean())

    def log(self, n_rows: int, seed: int) -> dict[str, np.ndarray]:
        rng = np.random.default_rng([seed, 1])
        features = rng.normal(size=(n_rows, N_FEATURES))
        odds = np.exp(self.skew * features[:, :N_TASTES] @ self.shelves.T)
        chances = odds / odds.sum(axis=1, keepdims=True)
        shelf = (chances.cumsum(axis=1)[:, :-1] < rng.random((n_rows, 1))).sum(axis=1)
        edges = (self.shares.cumsum(axis=1) + np.arange(N_SHELVES)[:, None]).ravel()
        place = edges.searchsorted(shelf + rng.random(n_rows)) % self.shares.shape[1]
        items = place * N_SHELVES + shelf
        return {
            **{f"obs_{index}": column.copy() for index, column in enumerate(features.T)},
            "action": items,
            "reward": 1.0 * (rng.random(n_rows) < self.click_rate(features, items)),
            "behavior_prob": chances[np.arange(n_rows), shelf] * self.shares[shelf, place],
            "target_action": self.target(features),
        }
